package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

func (a *app) importCommand() *cobra.Command {
	var request spec.Import
	var expect string
	var labels []string
	command := a.clientCommand(a.withJSON(&cobra.Command{
		Use:   "import FILE|FOLDER...",
		Short: "Store existing logs as runs",
		Long: "Store the output of nccl-tests, rccl-tests, hccl_test or a training script as runs, which chart,\n" +
			"compare and take checks like any other. It also takes one of TensorBoard's event files,\n" +
			"or a folder of them as one run. With --expect, it exits 1 unless all pass.",
		Example: "  ringside import old.log --expect examples/efa-acceptance.yaml --label instance_type=p4d.24xlarge",
		Args:    atLeast("a log"),
	}), func(cmd *cobra.Command, c *client.Client, paths []string) error {
		parsed, err := parseLabels(labels)
		if err != nil {
			return err
		}
		request.Labels = parsed
		var docs []*spec.Document
		if expect != "" {
			docs, err = readSuite(expect)
			if err != nil {
				return err
			}
		}
		// Read every log before storing any, so that a bad one stores nothing.
		var requests []spec.Import
		for _, path := range paths {
			planned, err := a.planImport(path, request, docs)
			if err != nil {
				return err
			}
			requests = append(requests, planned)
		}
		return a.importLogs(cmd.Context(), c, paths, requests)
	})
	command.Flags().StringVar(&expect, "expect", "", "apply the checks of the specs in `FILE` that run the log's collective")
	command.Flags().StringArrayVar(&labels, "label", nil, "a label, `K=V`, of the log's nodes, for the checks' when; may be repeated")
	command.Flags().StringVar(&request.MetricsPattern, "metrics-pattern", "", "read series by this `REGEXP`, as a spec's metrics_pattern does")
	return command
}

// planImport gives a request the checks of a single spec, or of those specs in a suite that could have written the log.
func (a *app) planImport(path string, request spec.Import, docs []*spec.Document) (spec.Import, error) {
	if isStream(path) {
		return request, usageErrorf("%s is not a file; import reads each log twice, so save it first", path)
	}
	log, err := a.readLog(path, request.MetricsPattern)
	if err != nil {
		return request, err
	}
	absolute, err := filepath.Abs(path) // The path may be a dot.
	if err != nil {
		return request, err
	}
	request.Name = filepath.Base(absolute)
	for _, doc := range docs {
		if len(docs) == 1 || couldHaveWritten(&doc.Spec, log.Sweeps) {
			request.Expect = append(request.Expect, doc.Spec.Expect...)
		}
	}
	if docs != nil && request.Expect == nil {
		return request, usageErrorf("--expect has no check for a log such as %s", path)
	}
	return request, nil
}

// isStream reports whether a path names something that can be read only once, such as a pipe.
func isStream(path string) bool {
	if path == "-" {
		return true
	}
	info, err := os.Stat(path)
	if err != nil {
		return false // Reading it reports the error.
	}
	return !info.Mode().IsRegular() && !info.IsDir()
}

// couldHaveWritten reports whether a run of a spec could have printed a log with these sweeps.
func couldHaveWritten(s *spec.Spec, sweeps []spec.Sweep) bool {
	if len(sweeps) == 0 {
		return s.Kind != spec.KindBench
	}
	if s.Bench == nil || s.Bench.Collective == spec.Ring || s.Bench.Collective == spec.Transfer {
		return false
	}
	return slices.ContainsFunc(sweeps, func(sweep spec.Sweep) bool {
		return sweep.Collective == nil || *sweep.Collective == string(s.Bench.Collective)
	})
}

func (a *app) importLogs(ctx context.Context, c *client.Client, paths []string, requests []spec.Import) error {
	var runs []spec.Run
	var failed error
	for i, request := range requests {
		ref, err := uploadLog(ctx, c, paths[i])
		if err != nil {
			return err
		}
		request.Log = ref
		run, err := c.Import(ctx, request)
		if err != nil {
			return err
		}
		runs = append(runs, run)
		if !a.json {
			writeVerdict(a.stdout, run)
		}
		if request.Expect != nil && run.State != spec.Succeeded {
			failed = exitError{code: exitFailed}
		}
	}
	if a.json {
		return errors.Join(a.printJSON(runs), failed)
	}
	return failed
}
