package attempt

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// stallFolder is where, among the artifacts, what explains a hang is kept.
	stallFolder = "stall"
	// stallPatience bounds how long that puts off the end of a stalled run.
	stallPatience = 15 * time.Second
)

// recorderDefaults turns on PyTorch's flight recorder, which dumps when its pipe is written to. Releases differ in the names.
func (a *Allocation) recorderDefaults(defaults map[string]string) {
	dump := a.path(artifactsFolder, stallFolder, "flight-recorder-rank-")
	defaults["TORCH_NCCL_TRACE_BUFFER_SIZE"], defaults["TORCH_FR_BUFFER_SIZE"] = "2000", "2000"
	defaults["TORCH_NCCL_DEBUG_INFO_TEMP_FILE"], defaults["TORCH_FR_DUMP_TEMP_FILE"] = dump, dump
	defaults["TORCH_NCCL_DUMP_ON_TIMEOUT"] = "1"
	if unix.Access(pipeFolder, unix.W_OK) == nil {
		defaults["TORCH_NCCL_DEBUG_INFO_PIPE_FILE"] = a.pipePrefix()
	}
}

// pipeFolder holds the recorders' pipes. PyTorch aborts if it cannot make one, and this is
// the one folder that it can write to in any container in which NCCL works.
const pipeFolder = "/dev/shm"

func (a *Allocation) pipePrefix() string {
	return filepath.Join(pipeFolder, "ringside-"+a.node.Folder.WorkerID+"-"+a.id+"-rank-")
}

func (a *Allocation) recorderPipes() []string {
	pipes, _ := filepath.Glob(a.pipePrefix() + "*.pipe") // the ids hold no character that a pattern treats specially
	return pipes
}

// removeRecorderPipes clears up after ranks that were killed.
func (a *Allocation) removeRecorderPipes() {
	for _, pipe := range a.recorderPipes() {
		_ = os.Remove(pipe) // it takes no room
	}
}

// explainStall saves what the ranks are waiting for, and then lets them be stopped.
func (a *Allocation) explainStall(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stallPatience)
	defer cancel()
	if artifacts, err := os.OpenRoot(a.path(artifactsFolder)); err == nil {
		defer artifacts.Close()
		var tasks sync.WaitGroup
		tasks.Go(func() { a.saveStacks(ctx, artifacts) })
		tasks.Go(func() { a.dumpRecorders(ctx, artifacts) })
		tasks.Wait()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stop()
}

// dumpRecorders returns once each recorder that listens has written a dump, and the dumps have stopped growing.
func (a *Allocation) dumpRecorders(ctx context.Context, artifacts *os.Root) {
	asked := 0
	for _, path := range a.recorderPipes() {
		pipe, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
		if err != nil {
			continue
		}
		if info, err := pipe.Stat(); err == nil && info.Mode().Type() == os.ModeNamedPipe {
			if _, err := pipe.WriteString("1\n"); err == nil {
				asked++
			}
		}
		pipe.Close()
	}
	for ticks, before := time.Tick(200*time.Millisecond), int64(-1); asked > 0; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		entries, _ := fs.ReadDir(artifacts.FS(), stallFolder)
		dumps, size := 0, int64(0)
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil && strings.HasPrefix(entry.Name(), "flight-recorder") && info.Size() > 0 {
				dumps, size = dumps+1, size+info.Size()
			}
		}
		if dumps >= asked && size == before {
			return
		}
		before = size
	}
}
