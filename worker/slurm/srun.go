package slurm

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"ringside/formats/sbatch"
	"ringside/formats/slurm"
	"ringside/wire"
	"ringside/worker/proc"
	"ringside/worker/rsh"
	"ringside/worker/tasklink"
)

// forwarded are the signals that srun passes on to its tasks.
var forwarded = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGTERM}

// turnTime is how long a step waits for room before it lets another try.
const turnTime = 3 * time.Second

func srun(job *Job, relay *rsh.Relay, args []string) (int, error) {
	signals := make(chan os.Signal, len(forwarded))
	signal.Notify(signals, forwarded...)
	env := proc.ParseEnviron(os.Environ())
	options, err := slurm.ParseSrun(args, env)
	switch {
	case err != nil:
		return exitBadOption, err
	case options.Version:
		fmt.Println(version)
		return 0, nil
	case options.Help:
		fmt.Println(usage())
		return 0, nil
	case len(options.Command) == 0:
		return 0, errors.New("no command was given")
	case options.JobID != "" && !job.isNamed(options.JobID):
		return 0, fmt.Errorf("--jobid=%.40s is not this job's id, which is %s", options.JobID, job.Pattern.JobID)
	}
	s := &step{job: job, options: options, relay: relay, signals: signals}
	return s.launch(env)
}

func usage() string {
	var names []string
	for _, option := range slurm.SrunOptions {
		if option.Handling == sbatch.Honoured {
			names = append(names, "--"+option.Name)
		}
	}
	return "Usage: srun [OPTIONS] PROGRAM [ARGS]\nStarts tasks on the nodes of this Ringside job. These options work as in Slurm:\n  " + strings.Join(names, "\n  ")
}

// launch starts the step and follows it, and returns srun's exit code.
func (s *step) launch(env map[string]string) (int, error) {
	shape, warning, err := s.options.Shape(len(s.job.Nodes), s.job.placeOf)
	if err != nil {
		return 0, s.refusal(err)
	}
	if warning != "" {
		s.note("Warning: " + warning)
	}
	launch, err := newLaunch(s.job, s.options, env)
	if err != nil {
		return 0, err
	}
	s.dir = launch.Dir
	if err := s.openInput(shape.Tasks); err != nil {
		return 0, err
	}
	listener, err := listen(s.job, launch)
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	s.key, err = tasklink.NewKey(launch.Seed)
	if err != nil {
		return 0, err
	}
	encoded, _ := json.Marshal(launch) // it always encodes
	request := wire.StepRequest{Key: rand.Text(), Shape: shape, Launch: encoded, Launcher: slurm.StartsRanks(launch.Args, scriptReader(launch.Dir))}
	lane, leave := takeLane(s.job)
	defer leave()
	request.Lane = lane
	received, err := s.create(request)
	if err != nil {
		return 0, s.refusal(err)
	}
	if received != 0 {
		return 128 + int(received), nil
	}
	return s.run(listener)
}

func (s *step) refusal(err error) error {
	reason := err.Error()
	if _, own, invalid := strings.Cut(reason, ": step "); invalid { // The rest names the status and the field.
		reason = own
	}
	return fmt.Errorf("Unable to create step for job %s: %s", s.job.Pattern.JobID, reason) //nolint:staticcheck // Slurm's words
}

// create asks for the step until the server has placed it. It gives up on a signal that asks it to stop, and returns that.
func (s *step) create(request wire.StepRequest) (syscall.Signal, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	placed := make(chan error, 1)
	go func() { placed <- s.awaitPlace(ctx, request) }()
	for {
		select {
		case err := <-placed:
			return 0, err
		case received := <-s.signals:
			number := received.(syscall.Signal)
			if number == syscall.SIGUSR1 || number == syscall.SIGUSR2 || number == syscall.SIGALRM {
				continue // No task is there to hear it.
			}
			cancel()
			<-placed //nolint:errcheck // it was cancelled
			return number, nil
		}
	}
}

func (s *step) awaitPlace(ctx context.Context, request wire.StepRequest) error {
	ask := func(wait time.Duration) error {
		return s.relay.Call(ctx, http.MethodPost, fmt.Sprintf("%s?wait_ms=%d", wire.StepsPath, wait.Milliseconds()), request, &s.placed)
	}
	if err := ask(0); err != nil {
		return err
	}
	// The first turn passes without a word, since the server may only not know yet that the step before has ended.
	turns := 0
	for ; len(s.placed.Places) == 0; turns++ {
		if turns == 1 {
			s.note("Job " + s.job.Pattern.JobID + " step creation temporarily disabled, retrying (other steps hold the cores or GPUs; --overlap shares them)")
		}
		if err := s.inTurn(ctx, func() error { return ask(turnTime) }); err != nil {
			return err
		}
	}
	if turns > 1 {
		s.note("Step created for job " + s.job.Pattern.JobID)
	}
	return nil
}

// inTurn lets one srun of a node wait at the server at a time. A script may start a thousand, and each would be tried whenever a task ends.
func (s *step) inTurn(ctx context.Context, wait func() error) error {
	lock, err := os.OpenFile(filepath.Join(s.job.folder, NotesFolder, "turn"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	descriptor := int(lock.Fd())
	locked := make(chan struct{})
	go func() { // If ctx ends first, so does the process.
		defer close(locked)
		_ = syscall.Flock(descriptor, syscall.LOCK_EX) // Where there are no locks, all wait at once.
	}()
	select {
	case <-locked:
		return wait()
	case <-ctx.Done():
		return ctx.Err()
	}
}
