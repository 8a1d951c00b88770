// Package rank is the program of a built-in rank: it reads its job, opens a back
// end, runs the workload, and says why if that fails.
package rank

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ringside/rank/bench"
	"ringside/rank/collective"
	"ringside/rank/collective/host"
	"ringside/rank/device"
	"ringside/rank/device/cpu"
	"ringside/rank/diagnose"
	"ringside/rank/session"
	"ringside/rank/train"
	"ringside/spec"
	"ringside/wire"
)

// Backend opens a job's device, and the transport that moves its buffers.
type Backend func(job *wire.Job, rv collective.Rendezvous) (device.Device, collective.Transport, error)

// CPU is the [Backend] of the CPU device and the host transport.
func CPU(job *wire.Job, rv collective.Rendezvous) (device.Device, collective.Transport, error) {
	if job.Device != spec.DeviceCPU {
		return nil, nil, &spec.Cause{
			Code:     spec.CauseInvalidDevice,
			Evidence: fmt.Sprintf("the job is for device %q, and this rank program computes only on the CPU", job.Device),
			Advice:   "Install ringside-cuda beside ringside on this node, or set device: cpu.",
		}
	}
	return cpu.New(), host.New(rv, job.Node, job.Address), nil
}

const (
	exitFailed     = wire.ExitWithCause
	exitTerminated = 128 + int(syscall.SIGTERM)
)

// windDown is how long a workload gets after SIGTERM or a failure before the process
// exits anyway. A call into a driver may never return.
const windDown = 2 * time.Second

// Main runs the job in jobFile, and returns the process's exit code. It is called
// on the main goroutine, which then owns the device.
func Main(jobFile string, backend Backend) int { return execute(jobFile, backend, work) }

// TesterMain is [Main] for the child process that tests a GPU during a diagnosis. Its rank writes tasks to its standard input.
func TesterMain(jobFile string, backend Backend) int {
	return execute(jobFile, backend, func(ctx context.Context, s *session.Session, open func() error) error {
		if err := open(); err != nil {
			return err
		}
		return diagnose.Serve(ctx, s, os.Stdin)
	})
}

// workload is given a session with no device yet, and a function that opens it.
type workload func(ctx context.Context, s *session.Session, open func() error) error

func execute(jobFile string, backend Backend, work workload) int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	defer context.AfterFunc(ctx, func() { exitSoon(exitTerminated) })()

	s := &session.Session{Log: os.Stdout, Events: openEvents()}
	code := 0
	switch err := guard(func() error { return run(ctx, s, jobFile, backend, work) }); {
	case err == nil:
	case ctx.Err() != nil && !ownFault(err):
		code = exitTerminated
	default:
		code = exitFailed
		report(s, err)
		defer exitSoon(code).Stop()
	}
	if s.Device != nil {
		// The results are in, so this does not change the outcome.
		if err := guard(s.Device.Close); err != nil && code == 0 {
			fmt.Fprintln(os.Stderr, "ringside: close the device:", err)
		}
	}
	return code
}

// ownFault reports whether err is a cause that SIGTERM cannot explain. A failing
// rank's peers may notice, and end the attempt, before it has reported why.
func ownFault(err error) bool {
	cause, ok := errors.AsType[*spec.Cause](err)
	return ok && cause.Code != spec.CausePeerUnreachable && cause.Code != spec.CauseCollectiveTimeout
}

func exitSoon(code int) *time.Timer { return time.AfterFunc(windDown, func() { os.Exit(code) }) }

func run(ctx context.Context, s *session.Session, jobFile string, backend Backend, work workload) (err error) {
	s.Job, err = readJob(jobFile)
	if err != nil {
		return err
	}
	rendezvous := newWorkerSocket(s.Job.Socket)
	defer rendezvous.close()
	s.JobFile = jobFile
	s.Rendezvous = rendezvous
	s.Checkpoints = newCheckpoints(rendezvous, time.Duration(s.Job.Spec.Comm.Timeout))
	return work(ctx, s, func() (err error) {
		s.Device, s.Transport, err = backend(s.Job, rendezvous)
		return err
	})
}

func work(ctx context.Context, s *session.Session, open func() error) error {
	if s.Job.Spec.Kind == spec.KindDiagnose && s.Job.Device == spec.DeviceCUDA {
		return diagnose.Run(ctx, s) // child processes open the GPU
	}
	if err := open(); err != nil {
		return err
	}
	switch {
	case s.Job.Spec.Kind == spec.KindDiagnose:
		return diagnose.Run(ctx, s)
	case s.Job.Spec.Trains():
		return train.Run(ctx, s)
	}
	return bench.Run(ctx, s)
}

// openEvents returns the descriptor that the worker passed. A rank started by hand
// has none, and that number may belong to a file of Go's runtime.
func openEvents() io.Writer {
	if flags, err := unix.FcntlInt(wire.EventsFD, unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC != 0 {
		return io.Discard
	}
	unix.CloseOnExec(wire.EventsFD)
	return os.NewFile(wire.EventsFD, "events")
}

// guard turns a panic into an error, and logs where it happened.
func guard(work func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			fmt.Fprintf(os.Stderr, "panic: %v\n\n%s\n", p, debug.Stack())
			err = &spec.Cause{
				Code:     spec.CauseExit,
				Evidence: fmt.Sprintf("panic: %v", p),
				Advice:   "This is a bug in Ringside. Report it with this rank's log, which has the stack.",
			}
		}
	}()
	return work()
}

// maxEvidenceBytes keeps a cause well inside one event, whatever an error holds.
const maxEvidenceBytes = 8 << 10

func report(s *session.Session, err error) {
	cause := spec.Cause{Code: spec.CauseExit, Evidence: err.Error(), Advice: "Read this rank's log."}
	if known, ok := errors.AsType[*spec.Cause](err); ok {
		cause = *known
	}
	cause.Evidence = cause.Evidence[:min(len(cause.Evidence), maxEvidenceBytes)]
	fmt.Fprintf(os.Stderr, "ringside: %v\n%s\n", err, cause.Advice)
	if err := s.Emit(wire.Event{Cause: &cause}); err != nil {
		fmt.Fprintln(os.Stderr, "ringside:", err)
	}
}
