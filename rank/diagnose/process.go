package diagnose

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ringside/formats/textfile"
	"ringside/spec"
	"ringside/verdict"
	"ringside/wire"
)

// exitTime is how long a tester gets to exit by itself, and again after SIGKILL, which a broken driver can block.
const exitTime = 5 * time.Second

// process is a tester that runs as "ringside-cuda test". It reads tasks from its standard input, and writes answers where a rank writes events.
type process struct {
	settings []string
	cmd      *exec.Cmd
	tasks    io.WriteCloser
	answers  *os.File
	decoder  *json.Decoder
	output   textfile.Tail
	exited   chan struct{}
}

func startProcess(p *plan, settings []string) (*process, error) {
	program, _ := os.Executable() // an old worker starts ringside-cuda as the rank
	if p.Job.Diagnosis != nil {
		program = p.Job.Diagnosis.Tester
	}
	if program == "" {
		return nil, &spec.Cause{Code: spec.CauseMissingLibrary, Evidence: "ringside-cuda is neither beside ringside nor on PATH", Advice: "Build it as docs/gpu.md says, and put it in either place."}
	}
	answers, answersEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer answersEnd.Close()
	child := &process{settings: settings, cmd: exec.Command(program, "test", p.JobFile), answers: answers, decoder: json.NewDecoder(answers), exited: make(chan struct{})}
	output := io.MultiWriter(p.Log, &child.output)
	child.cmd.Env = append(os.Environ(), settings...)
	child.cmd.Stdout = output
	child.cmd.Stderr = output
	child.cmd.ExtraFiles = []*os.File{answersEnd}
	child.cmd.WaitDelay = time.Second
	child.tasks, err = child.cmd.StdinPipe()
	if err != nil {
		return nil, errors.Join(err, answers.Close())
	}
	if err := child.cmd.Start(); err != nil {
		return nil, errors.Join(err, answers.Close())
	}
	go func() { // not always waited for: see exitTime
		defer close(child.exited)
		_ = child.cmd.Wait() // the process's state says how it ended
	}()
	return child, nil
}

// ask sends a task, and returns the answer or the reason why there is none.
func (p *process) ask(ctx context.Context, t task, limit time.Duration) (got answer, err error) {
	_ = json.NewEncoder(p.tasks).Encode(t) // if the process has exited, reading the answer fails below
	if err := p.answers.SetReadDeadline(time.Now().Add(limit)); err != nil {
		return got, err
	}
	defer context.AfterFunc(ctx, func() { _ = p.answers.SetReadDeadline(time.Now()) })()
	err = p.decoder.Decode(&got)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return got, fmt.Errorf("its test did not end in %v", spec.Duration(limit))
	case err != nil:
		return got, p.explainExit()
	case got.Cause != nil:
		return got, got.Cause
	}
	return got, nil
}

func (p *process) explainExit() error {
	if !p.awaitExit() {
		return errors.New("its test stopped answering")
	}
	exit := &wire.Exit{Code: p.cmd.ProcessState.ExitCode()}
	output := p.output.Bytes()
	if status, _ := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		exit.Signal = unix.SignalName(status.Signal())
	}
	if cause := verdict.ExplainCUDAExit(exit.Code, string(output)); cause != nil {
		return cause
	}
	if strings.HasPrefix(string(output), "Usage:") {
		return &spec.Cause{Code: spec.CauseBadInput, Evidence: "ringside-cuda is older than ringside", Advice: "Install both from one release on this node."}
	}
	return fmt.Errorf("its test %s: %s", verdict.DescribeExit(exit), cmp.Or(textfile.LastLine(output), "it printed nothing"))
}

func (p *process) awaitExit() bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(exitTime):
		return false
	}
}

// end returns once the process has exited and released its GPU, or has resisted SIGKILL.
func (p *process) end() {
	defer p.answers.Close()
	_ = p.tasks.Close() // it may have ended already
	if p.awaitExit() {
		return
	}
	_ = p.cmd.Process.Kill()
	p.awaitExit()
}
