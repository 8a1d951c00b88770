package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

func (a *app) diagnoseCommand() *cobra.Command {
	var s submission
	var thorough, drain bool
	command := &cobra.Command{
		Use:   "diagnose",
		Short: "Find the node or link that is slow, dead or wrong",
		Long: "Test each node's arithmetic, and then pairs of nodes, and name what is slow, dead or wrong.\n\n" +
			"It takes every ready node and all its GPUs, and waits its turn like any run.\n" +
			"Any suspect fails the run.",
		Example: "  ringside diagnose --drain\n  ringside diagnose --thorough --hostfile rack-a",
		Args:    takes(),
	}
	command.Flags().BoolVar(&thorough, "thorough", false, "measure every pair, to find any bad link")
	command.Flags().BoolVar(&drain, "drain", false, "drain the suspect nodes; for admins")
	return a.submitting(command, &s, func(cmd *cobra.Command, c *client.Client, _ []string) error {
		overrides, err := withEveryNode(cmd.Context(), c, s.overrides)
		if err != nil {
			return err
		}
		for key, given := range map[string]bool{"diagnose.thorough": thorough, "diagnose.drain": drain} {
			if given {
				overrides = append(overrides, spec.Override{Key: key, Value: "true", Origin: "ringside"})
			}
		}
		doc, err := parseFlags(spec.KindDiagnose, overrides...)
		if err != nil {
			return err
		}
		return a.start(cmd.Context(), c, &s, doc.Spec)
	})
}

// withEveryNode chooses every ready node that the flags admit, unless they count or name the nodes. GPU nodes come before CPU nodes.
func withEveryNode(ctx context.Context, c *client.Client, overrides []spec.Override) ([]spec.Override, error) {
	if slices.ContainsFunc(overrides, func(o spec.Override) bool { return o.Key == "nodes" || o.Key == "hosts" }) {
		return withEveryGPU(ctx, c, overrides)
	}
	choice, err := parseFlags(spec.KindDiagnose, slices.DeleteFunc(slices.Clone(overrides), func(o spec.Override) bool { return !choosesNodes(o.Key) })...)
	if err != nil {
		return nil, err
	}
	list, err := c.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	nodes := slices.DeleteFunc(list.Nodes, func(n spec.Node) bool {
		return n.State != spec.NodeReady || !n.Connected || n.Slots == 0 || !choice.Spec.Admits(n.Name, n.Labels)
	})
	if device := choice.Spec.Device; device == spec.DeviceCPU {
		for i := range nodes {
			nodes[i].Device = device
		}
	} else if device == spec.DeviceCUDA || slices.ContainsFunc(nodes, func(n spec.Node) bool { return n.Device == spec.DeviceCUDA }) {
		nodes = slices.DeleteFunc(nodes, func(n spec.Node) bool { return n.Device != spec.DeviceCUDA })
	}
	if len(nodes) == 0 {
		return nil, errors.New("no node is ready to be diagnosed; see `ringside nodes`")
	}
	whole := spec.WholeNodes(nodes)
	if _, counted := sets(overrides, "ranks_per_node"); counted {
		whole = slices.DeleteFunc(whole, func(o spec.Override) bool { return o.Key == "host_slots" })
	}
	return append(slices.DeleteFunc(slices.Clone(overrides), func(o spec.Override) bool { return o.Key == "device" }), whole...), nil
}
