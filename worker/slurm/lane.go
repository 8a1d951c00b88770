package slurm

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// maxLanes bounds the search, since a script may start a thousand sruns at once.
const maxLanes = 16

// takeLane finds the first lane that no other srun of this node is in, or 0, and holds it until leave is called.
// The server cannot tell which steps run in turn, since it may hear of one's end after the next one's start.
func takeLane(job *Job) (lane int, leave func()) {
	for lane := 1; lane <= maxLanes; lane++ {
		lock, err := os.OpenFile(filepath.Join(job.folder, NotesFolder, fmt.Sprint("lane-", lane)), os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			break
		}
		if syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
			return lane, func() { lock.Close() }
		}
		lock.Close()
	}
	return 0, func() {}
}
