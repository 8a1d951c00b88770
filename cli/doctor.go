package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/worker/doctor"
)

func (a *app) doctorCommand() *cobra.Command {
	var root, runAs string
	command := a.withJSON(&cobra.Command{
		Use:   "doctor",
		Short: "Check that this machine is fit to be a node",
		Long: "Check this machine's driver, GPUs, CUDA, NCCL, ringside-cuda, limits and connection to the server,\n" +
			"and say how to fix each. Run it as the worker's user, in the worker's environment.",
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			results := append(doctor.Examine(cmd.Context(), root, runAs != ""), a.checkServer(cmd.Context()))
			if err := printAs(a, results, writeDoctorResults); err != nil {
				return err
			}
			if slices.ContainsFunc(results, func(r doctor.Result) bool { return r.Result == doctor.Failed }) {
				return exitError{code: exitFailed}
			}
			return nil
		},
	})
	command.Flags().StringVar(&a.server, "server", "", serverUsage)
	command.Flags().StringVar(&a.ca, "ca", "", caUsage)
	command.Flags().StringVar(&root, "host-root", "/", "the `DIR` that holds the node's sys and dev, in a container")
	command.Flags().StringVar(&runAs, "run-as", "", "the worker's --run-as `USER`, if it has one")
	return command
}

func writeDoctorResults(t table, results []doctor.Result) {
	for _, r := range results {
		t.row(r.Result, r.Name, r.Detail)
		if r.Fix != "" {
			t.row("", "", "Fix: "+r.Fix)
		}
	}
}

func (a *app) checkServer(ctx context.Context) doctor.Result {
	failed := func(err error) doctor.Result {
		fix := strings.TrimSpace(hint(err))
		if fix == "" {
			fix = "Check RINGSIDE_SERVER, and the firewalls and proxies on the way to it."
		}
		return doctor.Result{Name: "server", Result: doctor.Failed, Detail: err.Error(), Fix: fix}
	}
	c, _, err := a.connect(workerTokenFile)
	if err != nil {
		return failed(err)
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	who, err := c.Identity(ctx)
	if errors.Is(err, client.ErrUnreachable) && a.namedServer(savedLogin()) == "" {
		return doctor.Result{Name: "server", Result: doctor.NotApplicable, Detail: "none is named, and none runs here; to check the way to one, give --server and RINGSIDE_TOKEN"}
	}
	if err != nil {
		return failed(err)
	}
	return doctor.Result{Name: "server", Result: doctor.OK, Detail: fmt.Sprintf("%s answers, and the token's role is %s", c.Server(), who.Role)}
}
