//go:build !linux

package tensorboard

import (
	"os"
	"time"
)

// birthTime needs Linux.
func birthTime(*os.File) time.Time { return time.Time{} }
