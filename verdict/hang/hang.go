// Package hang follows who waits for whom, to the rank that waits for nobody.
package hang

import (
	"time"

	"ringside/spec"
	"ringside/verdict/ranks"
)

// Verdict is a hang or a collective mismatch.
type Verdict struct {
	Cause spec.Cause
	// Waited is how long ranks have waited.
	Waited time.Duration
}

// Judge returns nil unless ranks have waited for at least patience. Of a final snapshot, it says what they were waiting for at the end.
func Judge(snapshot ranks.Snapshot, patience time.Duration) *Verdict { return nil }

// Patience is how long ranks may wait before that is worth a warning.
func Patience(snapshot ranks.Snapshot) time.Duration { return 8 * time.Second }
