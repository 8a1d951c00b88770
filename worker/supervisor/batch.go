package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"ringside/spec"
	"ringside/worker/echo"
	"ringside/worker/mask"
	"ringside/worker/proc"
)

// What srun finds in a batch job's folder.
const (
	// StdoutPipe and StderrPipe are the named pipes to which the script writes. With one file for both there is only the first.
	StdoutPipe = "stdout.pipe"
	StderrPipe = "stderr.pipe"
	// StoppingFile exists once the job's processes are being sent SIGTERM.
	StoppingFile = "stopping"
)

// Batch has the files of a batch script, as absolute paths. Input may be empty.
type Batch struct {
	Input  string `json:"input,omitempty"`
	Output string `json:"output"`
	Error  string `json:"error"`
	Append bool   `json:"append,omitempty"`
}

// batchStdio opens a batch script's files, and returns its standard input, output and error.
func (s *supervisor) batchStdio(p Process, c *child) (stdio []*os.File, err error) {
	s.hasScript = true
	paths := []string{p.Batch.Output}
	if p.Batch.Error != p.Batch.Output {
		paths = append(paths, p.Batch.Error)
	}
	input, err := openAs(p.Account, cmp.Or(p.Batch.Input, os.DevNull), os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	stdio = append(stdio, input)
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if !p.Batch.Append {
		flags |= os.O_TRUNC
	}
	for i, path := range paths {
		file, err := openAs(p.Account, path, flags)
		if err != nil {
			return stdio, err
		}
		r, w, err := namedPipe(filepath.Join(s.dir, []string{StdoutPipe, StderrPipe}[i]), p.Account)
		if err != nil {
			file.Close()
			return stdio, err
		}
		stdio = append(stdio, w)
		sink := newBatchSink(file, c.log, mask.New(s.secrets), s.journal)
		c.flushes = append(c.flushes, sink.flush)
		c.pumps = append(c.pumps, startPump(r, sink))
	}
	return stdio, nil
}

// openAs opens a file with an account's rights, and makes the folder of one that is to be written. Its error is a [*spec.Cause].
func openAs(account *syscall.Credential, path string, flags int) (file *os.File, err error) {
	failed := proc.AsAccount(account, func() {
		if flags&os.O_CREATE != 0 {
			_ = os.MkdirAll(filepath.Dir(path), 0o777) // opening says what is wrong
		}
		file, err = os.OpenFile(path, flags|syscall.O_NONBLOCK, 0o666) // A named pipe would block.
	})
	if err := errors.Join(failed, err); err != nil {
		return nil, &spec.Cause{Code: spec.CauseMissingPath, Evidence: fmt.Sprintf("cannot open one of the job's files: %.1000v", err),
			Advice: "Check --output, --error and --input. The job's account must be able to open them on its first node."}
	}
	return file, nil
}

// namedPipe makes a pipe that an account may open by its path. Reading it never comes to an end.
func namedPipe(path string, account *syscall.Credential) (r, w *os.File, err error) {
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return nil, nil, err
	}
	r, err = os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, nil, err
	}
	w, err = os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		r.Close()
		return nil, nil, err
	}
	if account != nil {
		_ = w.Chown(int(account.Uid), -1) // or opening /dev/stdout would be refused
	}
	return r, w, nil
}

// batchSink writes one of a batch script's streams to its file, and the script's own part of it to the log.
type batchSink struct {
	file    *os.File
	log     *logSink
	journal *journal

	mu       sync.Mutex
	splitter echo.Splitter
	warned   bool
}

func newBatchSink(file *os.File, log *logSink, m mask.Masker, j *journal) *batchSink {
	b := &batchSink{file: file, log: log, journal: j}
	b.splitter = echo.Splitter{Mask: m.Mask, File: b.writeFile, Log: log.writeMasked}
	log.share()
	return b
}

func (b *batchSink) write(data []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.splitter.Write(data)
}

func (b *batchSink) writeFile(data []byte) {
	_, err := b.file.Write(data)
	if err == nil || b.warned {
		return
	}
	b.warned = true
	b.journal.add(Record{Warning: &spec.Cause{Code: spec.CauseMissingPath, Evidence: fmt.Sprintf("the job's output file lacks some output: %.1000v", err),
		Advice: "Free some space there. ringside logs has all of it."}})
}

func (b *batchSink) flush() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.splitter.Flush()
}

func (b *batchSink) close() {
	b.flush()
	b.file.Close()
	b.log.unshare()
}

// markStopping keeps srun from passing on a SIGTERM that its tasks get from their own supervisors.
func (s *supervisor) markStopping() {
	if s.hasScript || len(s.tasks.links) > 0 {
		_ = os.WriteFile(filepath.Join(s.dir, StoppingFile), nil, 0o600) // without it they get it twice
	}
}
