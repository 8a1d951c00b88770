package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
	"ringside/verdict"
)

func (a *app) nodesCommand() *cobra.Command {
	return a.clientCommand(a.withJSON(&cobra.Command{Use: "nodes [NODE]", Short: "List nodes, or show one with the verdicts that blamed it", Args: cobra.MaximumNArgs(1)}),
		func(cmd *cobra.Command, c *client.Client, args []string) error {
			list, err := c.Nodes(cmd.Context())
			switch {
			case err != nil:
				return err
			case len(args) > 0:
				return a.showNode(cmd.Context(), c, list.Nodes, args[0])
			case a.json:
				return a.printJSON(list)
			case len(list.Nodes) == 0:
				fmt.Fprintln(a.stderr, "No nodes. To join one, run on it: RINGSIDE_TOKEN=WORKER_TOKEN ringside worker --server HOST:PORT")
				fmt.Fprintln(a.stderr, "The token is the server's RINGSIDE_WORKER_TOKEN, or else the file worker-token in its data folder.")
			default:
				a.printNodes(list.Nodes...)
			}
			return nil
		})
}

func (a *app) showNode(ctx context.Context, c *client.Client, nodes []spec.Node, name string) error {
	i := slices.IndexFunc(nodes, func(n spec.Node) bool { return n.Name == name })
	if i < 0 {
		return fmt.Errorf("there is no node %q; `ringside nodes` lists them", name)
	}
	history, err := c.NodeHistory(ctx, name)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(struct {
			spec.Node
			Blames []spec.Blame `json:"blames"`
		}{nodes[i], history.Blames})
	}
	a.printNodes(nodes[i])
	if len(history.Blames) == 0 {
		fmt.Fprintln(a.stdout, "\nNo verdict has blamed it.")
		return nil
	}
	fmt.Fprintln(a.stdout)
	a.printBlames(history.Blames)
	return nil
}

func (a *app) printBlames(blames []spec.Blame) {
	t := newTable(a.stdout)
	t.row("BLAMED BY", "ATTEMPT", "AGE", "CAUSE", "WEIGHT", "DIAGNOSIS", "TEST")
	for _, blame := range blames {
		test := string(blame.Test)
		if blame.Detail != "" {
			test += ": " + blame.Detail
		}
		t.row(fmt.Sprintf("%s (%s)", blame.Run, blame.Name), blame.Attempt, span(time.Since(blame.At)), blame.Code, blame.Weight, cmp.Or(blame.Diagnosis, "-"), test)
	}
	t.flush()
}

func (a *app) printNodes(nodes ...spec.Node) {
	t := newTable(a.stdout)
	t.row("NAME", "STATE", "FREE", "DEVICE", "RUNS", "ADDRESS", "VERSION", "CPUS TAKEN", "MEMORY TAKEN", "NOTE")
	for _, node := range nodes {
		device := string(node.Device)
		if len(node.Devices) > 0 {
			device = fmt.Sprintf("%d x %s", len(node.Devices), node.Devices[0].Name)
		}
		var runs []string
		for _, run := range node.Runs {
			runs = append(runs, run.Run)
		}
		cpus, memory := "-", "-"
		if !node.Offered.IsZero() {
			cpus = fmt.Sprintf("%d/%d", node.Taken.CPUs, node.Offered.CPUs)
			memory = fmt.Sprintf("%v/%v", node.Taken.Memory, node.Offered.Memory)
		}
		t.row(node.Name, node.State, fmt.Sprintf("%d/%d", node.Free, node.Slots), device, cmp.Or(strings.Join(runs, ","), "-"),
			node.Address, node.Version, cpus, memory, verdict.NodeNote(node))
	}
	t.flush()
}

func (a *app) drainCommand() *cobra.Command {
	var reason string
	command := a.nodeCommand("drain NODE", "Keep new runs off a node, and let its runs finish",
		func(ctx context.Context, c *client.Client, node string) (spec.Node, error) {
			return c.Drain(ctx, node, reason)
		})
	command.Flags().StringVar(&reason, "reason", "", "say why, as `TEXT`")
	return command
}

func (a *app) resumeCommand() *cobra.Command {
	return a.nodeCommand("resume NODE", "Let a drained node, and GPUs that a fault withheld, take runs again",
		func(ctx context.Context, c *client.Client, node string) (spec.Node, error) {
			return c.Resume(ctx, node)
		})
}

func (a *app) nodeCommand(use, short string, change func(context.Context, *client.Client, string) (spec.Node, error)) *cobra.Command {
	return a.clientCommand(a.withJSON(&cobra.Command{Use: use, Short: short, Args: takes("a node's name")}),
		func(cmd *cobra.Command, c *client.Client, args []string) error {
			node, err := change(cmd.Context(), c, args[0])
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(node)
			}
			a.printNodes(node)
			return nil
		})
}
