package live

import "time"

// SetPatience sets how long a request waits for the nodes.
func (l *Ranks) SetPatience(patience time.Duration) { l.patience = patience }
