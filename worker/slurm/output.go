package slurm

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"ringside/worker/echo"
	"ringside/worker/proc"
	"ringside/worker/supervisor"
)

// maxLineBytes is where a line is broken, so that one endless line does not stay in memory.
const maxLineBytes = 64 << 10

// destination is a place to which tasks write, one at a time.
type destination struct {
	mu     sync.Mutex
	out    io.Writer
	failed bool
}

func (d *destination) write(data []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, err := d.out.Write(data); err != nil && !d.failed {
		d.failed = true
		fmt.Fprintln(os.Stderr, "srun: error: some output is only in the tasks' logs:", err)
	}
}

// outputs has a step's destinations.
type outputs struct {
	dir            string
	flags          int
	stdout, stderr *destination
	byPath         map[string]*destination
	announcers     []*echo.Announcer
	// scripts are the batch script's pipes, if srun is on its node.
	scripts, files []*os.File
}

func newOutputs(folder, dir string, keep bool) *outputs {
	o := &outputs{dir: dir, flags: os.O_WRONLY | os.O_CREATE | os.O_APPEND, byPath: map[string]*destination{}}
	if !keep {
		o.flags |= os.O_TRUNC
	}
	for _, name := range []string{supervisor.StdoutPipe, supervisor.StderrPipe} {
		if pipe, err := os.OpenFile(filepath.Join(folder, name), os.O_WRONLY|syscall.O_NONBLOCK, 0); err == nil {
			o.scripts = append(o.scripts, pipe)
		}
	}
	o.stdout = o.to(os.Stdout)
	o.stderr = o.stdout
	if !sameFile(os.Stdout, os.Stderr) {
		o.stderr = o.to(os.Stderr)
	}
	return o
}

// to writes to a file in such a way that the script's log does not repeat the tasks'.
func (o *outputs) to(file *os.File) *destination {
	if slices.ContainsFunc(o.scripts, func(pipe *os.File) bool { return sameFile(pipe, file) }) {
		return &destination{out: echo.Direct{Pipe: file}}
	}
	info, err := file.Stat()
	if err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 || isCaptured(info) {
		return &destination{out: file}
	}
	var scripts []io.Writer
	for _, pipe := range o.scripts {
		scripts = append(scripts, pipe)
	}
	announcer := echo.NewAnnouncer(file, scripts...)
	o.announcers = append(o.announcers, announcer)
	return &destination{out: announcer}
}

// isCaptured reports whether a shell above srun waits to read a pipe, as for x=$(srun hostname). What it then prints is its own.
func isCaptured(pipe os.FileInfo) bool {
	const nearest = 2
	self, err := proc.Find(os.Getpid())
	if err != nil {
		return false
	}
	ancestors := self.Ancestors()
	for _, ancestor := range ancestors[:min(len(ancestors), nearest)] {
		folder := fmt.Sprintf("/proc/%d/fd", ancestor.PID)
		links, _ := os.ReadDir(folder) // The supervisor's may be closed to us.
		for _, link := range links {
			target, err := os.Stat(filepath.Join(folder, link.Name()))
			own, ownErr := link.Info()
			if err == nil && ownErr == nil && os.SameFile(target, pipe) && own.Mode()&0o200 == 0 {
				return true
			}
		}
	}
	return false
}

func sameFile(a, b *os.File) bool {
	first, firstErr := a.Stat()
	second, secondErr := b.Stat()
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// named finds the destination of an --output or an --error, with its patterns filled in.
func (o *outputs) named(name string, own *destination) (*destination, error) {
	switch name {
	case "", "all":
		return own, nil
	case "none":
		return &destination{out: io.Discard}, nil
	}
	name = resolve(o.dir, name)
	if known := o.byPath[name]; known != nil {
		return known, nil
	}
	_ = os.MkdirAll(filepath.Dir(name), 0o777) // opening says what is wrong
	file, err := os.OpenFile(name, o.flags, 0o666)
	if err != nil {
		return nil, err
	}
	o.files = append(o.files, file)
	o.byPath[name] = o.to(file)
	return o.byPath[name], nil
}

func (o *outputs) close() {
	for _, announcer := range o.announcers {
		announcer.Finish()
	}
	for _, file := range slices.Concat(o.scripts, o.files) {
		file.Close()
	}
}

// openOutputs gives a task on one of the step's nodes its writers.
func (s *step) openOutputs(t *task, node int) error {
	pattern := s.job.Pattern
	pattern.Step = strconv.Itoa(s.placed.Number)
	pattern.JobName = cmp.Or(s.options.Variables["SLURM_JOB_NAME"], pattern.JobName)
	pattern.Node = t.node
	pattern.NodeIndex = node
	pattern.Task = t.id
	label := ""
	if s.options.Label {
		label = fmt.Sprintf("%*d: ", len(strconv.Itoa(len(s.tasks)-1)), t.id)
	}
	open := func(name string, own *destination) (*lineWriter, error) {
		if only, err := strconv.Atoi(name); err == nil && only < len(s.tasks) { // That task's output alone.
			name = "none"
			if only == t.id {
				name = "all"
			}
		}
		to, err := s.outputs.named(pattern.Expand(name), own)
		return &lineWriter{to: to, label: label, unbuffered: s.options.Unbuffered}, err
	}
	var err error
	t.stdout, err = open(s.options.Output, s.outputs.stdout)
	if err != nil {
		return fmt.Errorf("--output: %w", err)
	}
	t.stderr, err = open(cmp.Or(s.options.Error, s.options.Output), s.outputs.stderr)
	if err != nil {
		return fmt.Errorf("--error: %w", err)
	}
	return nil
}

// lineWriter writes one stream of a task in whole lines, so that tasks do not break into each other's.
type lineWriter struct {
	to         *destination
	label      string
	unbuffered bool
	held       []byte
	midLine    bool
}

func (w *lineWriter) write(data []byte) {
	w.held = append(w.held, data...)
	size := bytes.LastIndexAny(w.held, "\r\n") + 1
	if w.unbuffered || len(w.held)-size > maxLineBytes {
		size = len(w.held)
	}
	w.pass(size)
}

func (w *lineWriter) flush() {
	if w.label != "" && len(w.held) > 0 {
		w.held = append(w.held, '\n')
	}
	w.pass(len(w.held))
}

func (w *lineWriter) pass(size int) {
	if size == 0 {
		return
	}
	var labelled []byte
	for line := range bytes.Lines(w.held[:size]) {
		if !w.midLine {
			labelled = append(labelled, w.label...)
		}
		labelled = append(labelled, line...)
		w.midLine = line[len(line)-1] != '\n'
	}
	w.held = slices.Delete(w.held, 0, size)
	w.to.write(labelled)
}
