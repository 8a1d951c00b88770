package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/formats/sbatch"
	"ringside/internal/version"
	"ringside/spec"
)

func (a *app) sbatchCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "sbatch [OPTION...] [SCRIPT [ARG...]]",
		Short: "Submit a Slurm batch script as it is",
		Long: "Submit a Slurm batch script as it is, and print its id. With no script, it is read from standard input.\n\n" +
			"Slurm's options come from its #SBATCH lines, then from SBATCH_ variables, and then from the command line.\n" +
			"One that changes nothing here is noted, and one that cannot be honoured is refused; docs/slurm.md lists them.\n" +
			"Your environment goes along, less Ringside's credentials, and only you can read it.\n\n" +
			"These options are Ringside's own:\n" +
			"  --folder shared|upload   start in this folder on the nodes, or in an upload of it (default: ask the nodes)\n" +
			"  --set KEY=VALUE          set any key of the spec, such as hang_timeout=10m; may be repeated\n" +
			"  --server URL             " + strings.ReplaceAll(serverUsage, "`", ""),
		Example:               "  ringside sbatch train.sbatch\n  ringside sbatch --dependency=afterok:$(ringside sbatch --parsable --array=0-9 shard.sh) merge.sh",
		DisableFlagParsing:    true, // Slurm's grammar is not ours
		DisableFlagsInUseLine: true,
		RunE:                  a.sbatch,
	}
}

// batchSubmission is a batch job on its way to the server.
type batchSubmission struct {
	*app
	client  *client.Client
	job     *sbatch.Job
	request spec.BatchJob
}

func (a *app) sbatch(cmd *cobra.Command, args []string) error {
	settings, operands, errs := sbatch.Options.Parse(args)
	for _, setting := range settings {
		switch setting.Option.Name {
		case "help", "usage":
			return cmd.Help()
		case "version":
			_, err := fmt.Fprintln(a.stdout, "ringside", version.String())
			return err
		}
	}
	if len(errs) > 0 { // What looks like the script's name may be an unknown option's value, so no script is read.
		return exitError{exitUsage, "sbatch: " + strings.ReplaceAll(errors.Join(errs...).Error(), "\n", "\nsbatch: ")}
	}
	_, wraps := sbatch.Wrapped(settings)
	request, err := readBatchJob(args[:len(args)-len(operands)], operands, wraps)
	if err != nil {
		return err
	}
	job, err := sbatch.Read(request)
	if err != nil {
		return invalidIn("", err)
	}
	if slices.ContainsFunc(settings, func(s sbatch.Setting) bool { return s.Option.Name == "server" }) {
		a.server = job.Text("server")
	} else if job.Has("server") { // A script must not choose where the token goes.
		return invalidIn("", spec.Invalid{job.Fault("server", "is for the command line only")})
	}
	c, config, err := a.connect(adminTokenFile)
	if err != nil {
		return err
	}
	defer c.Close()
	s := &batchSubmission{app: a, client: c, job: job, request: request}
	s.chooseVariables(strings.TrimSpace(config.Token))
	return invalidIn("", s.submit(cmd.Context()))
}

// readBatchJob reads the script, so that later changes to its file have no effect.
func readBatchJob(options, operands []string, wraps bool) (request spec.BatchJob, err error) {
	request = spec.BatchJob{Options: options, Variables: map[string]string{}}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); name != "" {
			request.Variables[name] = value
		}
	}
	request.Host, _ = os.Hostname() // SLURM_SUBMIT_HOST stays unset if there is none
	if i := slices.IndexFunc(operands, func(word string) bool { return !utf8.ValidString(word) }); i >= 0 {
		return request, usageErrorf("the argument %q is not UTF-8", operands[i])
	}
	switch {
	case wraps:
		request.Args = operands
		return request, nil
	case len(operands) == 0:
		request.Script, err = readFile("-", sbatch.ReadScript)
		return request, err
	case operands[0] != "-":
		request.File = operands[0]
	}
	request.Args = operands[1:]
	request.Script, err = readFile(operands[0], sbatch.ReadScript)
	return request, err
}

// chooseVariables leaves in the request only those that go along or set options, so that no other leaves this machine.
func (s *batchSubmission) chooseVariables(token string) {
	all := s.request.Variables
	chosen := s.job.Environment(all, token)
	for _, name := range slices.Sorted(maps.Keys(chosen)) {
		if !utf8.ValidString(name + "=" + chosen[name]) {
			s.note(fmt.Sprintf("the variable %q is not UTF-8, so it does not go along", name))
			delete(chosen, name)
		}
	}
	for _, option := range sbatch.Options {
		if value, set := all[option.Variable]; set {
			chosen[option.Variable] = value
		}
	}
	s.request.Variables = chosen
}

func (s *batchSubmission) note(text string) {
	if !s.job.Has("quiet") {
		fmt.Fprintln(s.stderr, "note:", printable(text))
	}
}

func (s *batchSubmission) submit(ctx context.Context) error {
	folder, err := s.chooseFolder(ctx)
	if err != nil {
		return err
	}
	if s.job.Has("test-only") {
		fmt.Fprintf(s.stderr, "The job would be accepted, with %s of %s each.\n",
			spec.Count(folder.review.Spec.Nodes, "node"), spec.Count(folder.review.Spec.RanksPerNode, "slot"))
		return nil
	}
	if err := s.useFolder(ctx, folder); err != nil {
		return err
	}
	submitted, err := s.client.SubmitBatchJob(ctx, s.request)
	if err != nil {
		return err
	}
	if submitted.Group != "" {
		s.note(fmt.Sprintf("`ringside ls --group %s` lists the array's tasks, and %s_INDEX names one", submitted.Group, submitted.ID))
	}
	switch {
	case s.job.Has("parsable"):
		fmt.Fprintln(s.stdout, submitted.ID)
	case !s.job.Has("quiet"):
		fmt.Fprintln(s.stdout, "Submitted batch job", submitted.ID)
	}
	if !s.job.Has("wait") {
		return nil
	}
	return s.wait(ctx, submitted)
}

// wait exits as Slurm's does: with the script's code, or the highest of an array's.
func (s *batchSubmission) wait(ctx context.Context, submitted spec.SubmittedBatchJob) error {
	ids, err := s.unsuccessfulRuns(ctx, submitted)
	if err != nil {
		return detached(ctx, err, "job "+submitted.ID, "wait "+submitted.ID)
	}
	code := exitOK
	for i, id := range ids {
		run, err := s.client.Run(ctx, id)
		if err != nil {
			return err
		}
		if i == 0 {
			writeVerdict(s.stderr, run)
		}
		code = max(code, exitFailed)
		if len(run.Ranks) > 0 && run.Ranks[0].ExitCode != nil && run.Ranks[0].Signal == "" {
			code = max(code, *run.Ranks[0].ExitCode)
		}
	}
	return exitError{code: code}
}

// unsuccessfulRuns waits for a job's end. Of the runs that never started, it lists only the first.
func (s *batchSubmission) unsuccessfulRuns(ctx context.Context, submitted spec.SubmittedBatchJob) (ids []string, err error) {
	runs, err := s.endedRuns(ctx, submitted)
	for _, run := range runs {
		if run.State != spec.Succeeded && (run.StartedAt != nil || len(ids) == 0) {
			ids = append(ids, run.ID)
		}
	}
	return ids, err
}

func (s *batchSubmission) endedRuns(ctx context.Context, submitted spec.SubmittedBatchJob) ([]spec.Run, error) {
	if submitted.Group != "" {
		group, err := s.client.FollowGroup(ctx, submitted.Group, func(spec.Run) {})
		return group.Runs, err
	}
	run, err := s.client.Run(ctx, submitted.ID)
	if err == nil && !run.State.Ended() {
		run, err = s.client.Follow(ctx, run.ID, run.Cursor, client.Follower{Patient: true})
	}
	return []spec.Run{run}, err
}
