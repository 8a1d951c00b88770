package worker

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"ringside/spec"
	"ringside/worker/supervisor"
)

// probe tries the data folder as any run would use it.
func (f *dataFolder) probe() error {
	for _, dir := range []string{f.allocations(), filepath.Join(f.blobs(), partialFolder)} {
		if err := probeFolder(dir); err != nil {
			return err
		}
	}
	return nil
}

func probeFolder(dir string) error {
	file, err := os.CreateTemp(dir, "probe")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(make([]byte, 64<<10))
	return errors.Join(err, file.Close())
}

// failStart fails an allocation that started nothing, and blames the node if it could start no other either.
func (s *allocation) failStart(err error) {
	// The allocation's own inputs may be what filled the disk.
	_ = removeAll(s.dir)
	if fault := s.w.folder.probe(); fault != nil {
		s.blameDataFolder(fault)
	}
	s.fail(err)
}

// checkNodeAfterFailure blames the node for ranks that failed while its data folder did. A full disk may be their own doing.
func (s *allocation) checkNodeAfterFailure() {
	if !s.hasFailed() {
		return
	}
	fault := s.w.folder.probe()
	if fault != nil && !errors.Is(fault, syscall.ENOSPC) && !errors.Is(fault, syscall.EDQUOT) {
		s.blameDataFolder(fault)
	}
}

func (s *allocation) hasFailed() bool {
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	return s.state.Cause != nil || slices.ContainsFunc(s.state.Processes, failedByItself)
}

func failedByItself(p supervisor.Status) bool {
	return p.Exit != nil && p.Exit.Code != 0 && !p.Exit.Stopped
}

func (s *allocation) blameDataFolder(err error) {
	s.blameNode("the worker cannot write to its data folder: "+err.Error(), "Mend the disk or free space on it, then resume the node.")
}

func (s *allocation) blameNode(evidence, advice string) {
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	if s.nodeFault == nil {
		s.nodeFault = &spec.Cause{Code: spec.CauseNodeFault, Evidence: evidence, Advice: advice}
	}
}
