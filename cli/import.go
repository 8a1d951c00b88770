package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

func (a *app) importCommand() *cobra.Command {
	var request spec.Import
	var expect string
	var labels []string
	command := a.clientCommand(a.withJSON(&cobra.Command{
		Use:   "import FILE...",
		Short: "Store existing logs as runs",
		Long: "Store the output of nccl-tests, rccl-tests or a training script as runs, which chart,\n" +
			"compare and take checks like any other. With --expect, it exits 1 unless all pass.",
		Example: "  ringside import old.log --expect examples/efa-acceptance.yaml --label instance_type=p4d.24xlarge",
		Args:    atLeast("a log"),
	}), func(cmd *cobra.Command, c *client.Client, paths []string) (err error) {
		if request.Labels, err = parseLabels(labels); err != nil {
			return err
		}
		var docs []*spec.Document
		if expect != "" {
			if docs, err = readSuite(expect); err != nil {
				return err
			}
		}
		requests := make([]spec.Import, len(paths))
		for i, path := range paths { // all are read before any is stored
			if requests[i], err = a.planImport(path, request, docs); err != nil {
				return err
			}
		}
		return a.importLogs(cmd.Context(), c, paths, requests)
	})
	command.Flags().StringVar(&expect, "expect", "", "apply the checks of the specs in `FILE` that run the log's collective")
	command.Flags().StringArrayVar(&labels, "label", nil, "a label, `K=V`, of the log's nodes, for the checks' when; may be repeated")
	command.Flags().StringVar(&request.MetricsPattern, "metrics-pattern", "", "read series by this `REGEXP`, as a spec's metrics_pattern does")
	return command
}

// planImport takes the checks of a single spec, or of those in a suite that could have written the log.
func (a *app) planImport(path string, request spec.Import, docs []*spec.Document) (spec.Import, error) {
	if info, err := os.Stat(path); path == "-" || err == nil && !info.Mode().IsRegular() {
		return request, usageErrorf("%s is not a file; import reads each log twice, so save it first", path)
	}
	log, err := a.readLog(path, request.MetricsPattern)
	if err != nil {
		return request, err
	}
	request.Name = filepath.Base(path)
	for _, doc := range docs {
		fits := len(docs) == 1 || len(log.Sweeps) == 0 && doc.Spec.Kind != spec.KindBench
		for _, sweep := range log.Sweeps {
			if bench := doc.Spec.Bench; bench != nil && bench.Collective != spec.Ring && bench.Collective != spec.Transfer {
				fits = fits || sweep.Collective == nil || *sweep.Collective == string(bench.Collective)
			}
		}
		if fits {
			request.Expect = append(request.Expect, doc.Spec.Expect...)
		}
	}
	if docs != nil && request.Expect == nil {
		return request, usageErrorf("--expect has no check for a log such as %s", path)
	}
	return request, nil
}

func (a *app) importLogs(ctx context.Context, c *client.Client, paths []string, requests []spec.Import) (err error) {
	runs := make([]spec.Run, len(paths))
	var failed error
	for i, path := range paths {
		if requests[i].Log, err = c.UploadFile(ctx, path); err == nil {
			runs[i], err = c.Import(ctx, requests[i])
		}
		if err != nil {
			return err
		}
		if !a.json {
			writeVerdict(a.stdout, runs[i])
		}
		if requests[i].Expect != nil && runs[i].State != spec.Succeeded {
			failed = exitError{code: exitFailed}
		}
	}
	if a.json {
		err = a.printJSON(runs)
	}
	return errors.Join(err, failed)
}
