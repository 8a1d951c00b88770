package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
	"ringside/verdict"
)

func (a *app) nodesCommand() *cobra.Command {
	return a.clientCommand(a.withJSON(&cobra.Command{Use: "nodes", Short: "List nodes", Args: takes()}),
		func(cmd *cobra.Command, c *client.Client, _ []string) error {
			list, err := c.Nodes(cmd.Context())
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(list)
			case len(list.Nodes) == 0:
				fmt.Fprintln(a.stderr, "No nodes. To join one, run on it: RINGSIDE_TOKEN=WORKER_TOKEN ringside worker --server HOST:PORT")
			default:
				a.printNodes(list.Nodes...)
			}
			return nil
		})
}

func (a *app) printNodes(nodes ...spec.Node) {
	t := newTable(a.stdout)
	t.row("NAME", "STATE", "FREE", "DEVICE", "RUNS", "ADDRESS", "VERSION", "NOTE")
	for _, node := range nodes {
		device := string(node.Device)
		if len(node.Devices) > 0 {
			device = fmt.Sprintf("%d x %s", len(node.Devices), node.Devices[0].Name)
		}
		var runs []string
		for _, run := range node.Runs {
			runs = append(runs, run.Run)
		}
		t.row(node.Name, node.State, fmt.Sprintf("%d/%d", node.Free, node.Slots), device, cmp.Or(strings.Join(runs, ","), "-"), node.Address, node.Version, verdict.NodeNote(node))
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
