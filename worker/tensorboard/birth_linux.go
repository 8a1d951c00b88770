package tensorboard

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// birthTime is when a file was made. It is zero if the file system does not say.
func birthTime(file *os.File) time.Time {
	var stat unix.Statx_t
	if err := unix.Statx(int(file.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &stat); err != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return time.Time{}
	}
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec))
}
