package attempt

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ringside/wire"
	"ringside/worker/proc"
	"ringside/worker/spy"
)

const (
	// stallFolder is the folder of artifacts that holds the stacks and dumps of a stalled run.
	stallFolder = "stall"
	// stallPatience bounds how long collecting them delays the run's end.
	stallPatience = 15 * time.Second
	// hangPatience takes its place for the flight recorders of ranks that are known to hang. A recorder looks at its pipe each second.
	hangPatience = 2 * time.Second
)

// The size of PyTorch's flight recorder. Releases that know the new name print a warning if the old one is set.
const (
	recorderSizeVariable    = "TORCH_FR_BUFFER_SIZE"
	oldRecorderSizeVariable = "TORCH_NCCL_TRACE_BUFFER_SIZE"
	recorderEntries         = "2000"
)

// recorderDefaults turns on PyTorch's flight recorder, which dumps when its pipe is written to. Releases differ in the names.
func (a *Allocation) recorderDefaults(defaults map[string]string) {
	dump := a.path(artifactsFolder, stallFolder, "flight-recorder-rank-")
	defaults[oldRecorderSizeVariable] = recorderEntries
	defaults[recorderSizeVariable] = recorderEntries
	defaults["TORCH_NCCL_DEBUG_INFO_TEMP_FILE"] = dump
	defaults["TORCH_FR_DUMP_TEMP_FILE"] = dump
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

// removeRecorderPipes clears up after ranks that were killed. The folder may be large, so it is listed only for ranks that may have had pipes.
func (a *Allocation) removeRecorderPipes() {
	if want := a.current(); want != nil && !want.Spec.EndsStandstills() {
		return
	}
	for _, pipe := range a.recorderPipes() {
		_ = os.Remove(pipe) // it takes no room
	}
}

// explainStall saves what the ranks are waiting for.
func (a *Allocation) explainStall(ctx context.Context, want *wire.Allocation) {
	ctx, cancel := context.WithTimeout(ctx, stallPatience)
	defer cancel()
	artifacts, err := os.OpenRoot(a.path(artifactsFolder))
	if err != nil {
		return
	}
	defer artifacts.Close()
	family, _ := proc.Family(func(p proc.Process) bool { return p.HasVariable(a.markerEntry()) }) // without /proc there are no stacks
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() { a.saveStacks(ctx, artifacts, family) })

	patience := stallPatience
	if want.PeerFailed {
		patience = hangPatience
	}
	dumping, stopDumping := context.WithTimeout(ctx, patience)
	defer stopDumping()
	a.dumpRecorders(dumping, artifacts, family)
}

// dumpRecorders returns once each recorder that listens has written a dump, and the dumps have stopped growing.
func (a *Allocation) dumpRecorders(ctx context.Context, artifacts *os.Root, family []proc.Process) {
	asked := 0
	for _, path := range a.recorderPipes() {
		cannotAnswer := slices.ContainsFunc(family, func(p proc.Process) bool {
			return p.Stopped && path == a.pipePrefix()+spy.RankVariable(p.ID)+".pipe"
		})
		if !cannotAnswer && askForDump(path) {
			asked++
		}
	}
	if asked == 0 {
		return
	}
	ticks := time.Tick(50 * time.Millisecond)
	lastSize := int64(-1)
	for {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		dumps, size := measureDumps(artifacts)
		if dumps >= asked && size == lastSize {
			return
		}
		lastSize = size
	}
}

// askForDump writes to a recorder's pipe, and reports whether a recorder was listening.
func askForDump(path string) bool {
	pipe, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return false
	}
	defer pipe.Close()
	info, err := pipe.Stat()
	if err != nil || info.Mode().Type() != os.ModeNamedPipe {
		return false
	}
	_, err = pipe.WriteString("1\n")
	return err == nil
}

// measureDumps counts the dumps that are not empty, and their bytes.
func measureDumps(artifacts *os.Root) (dumps int, size int64) {
	entries, _ := fs.ReadDir(artifacts.FS(), stallFolder)
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || !strings.HasPrefix(entry.Name(), "flight-recorder") || info.Size() == 0 {
			continue
		}
		dumps++
		size += info.Size()
	}
	return dumps, size
}
