//go:build !linux

package bench

import "ringside/wire"

func bindProcess(*wire.Job) {}
