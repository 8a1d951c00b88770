package supervisor

import (
	"os"

	"golang.org/x/sys/unix"
)

// discardStart frees the disk space of a file's first bytes. Its length stays, so a writer that appends is not disturbed.
func discardStart(path string, size int64) {
	file, err := os.OpenFile(path, os.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer file.Close()
	_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, size) // not every file system can
}
