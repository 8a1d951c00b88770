//go:build !linux

package diagnose

import (
	"errors"

	"github.com/prometheus/procfs"
)

func currentThread() (procfs.Proc, error) { return procfs.Proc{}, errors.ErrUnsupported }
