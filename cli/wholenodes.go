package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ringside/client"
	"ringside/spec"
)

// withEveryGPU sets ranks_per_node to the number of GPUs that the server offers, unless the flags count the ranks.
func withEveryGPU(ctx context.Context, c *client.Client, kind spec.Kind, overrides []spec.Override) ([]spec.Override, error) {
	if setsAny(overrides, "ranks_per_node", "host_slots") {
		return overrides, nil
	}
	choice, err := nodeChoice(overrides)
	if err != nil {
		return nil, err
	}
	offer, err := c.OfferNodes(ctx, choice)
	if err != nil {
		// An error in the flags is more useful to report than the failed call.
		if _, invalid := parseFlags(kind, overrides...); invalid != nil {
			return nil, invalid
		}
		return nil, err
	}
	if offer.GPUsPerNode == 0 {
		return overrides, nil
	}
	return append(overrides, spec.Override{Key: "ranks_per_node", Value: fmt.Sprint(offer.GPUsPerNode)}), nil
}

// withEveryNode takes all the nodes that the server offers, unless the flags count or name the nodes.
func (a *app) withEveryNode(ctx context.Context, c *client.Client, overrides []spec.Override) ([]spec.Override, error) {
	if setsAny(overrides, "nodes", "hosts") {
		return withEveryGPU(ctx, c, spec.KindDiagnose, overrides)
	}
	choice, err := nodeChoice(overrides)
	if err != nil {
		return nil, err
	}
	offer, err := c.OfferNodes(ctx, choice)
	if err != nil {
		return nil, err
	}
	a.printLeftOut(offer.LeftOut)
	if len(offer.Hosts) == 0 {
		return nil, errors.New("no node is ready to be diagnosed; see `ringside nodes`")
	}
	offered := offer.Overrides()
	if setsAny(overrides, "ranks_per_node") {
		offered = without(offered, "host_slots")
	}
	return append(without(overrides, "device"), offered...), nil
}

// nodeChoice parses only the keys that choose nodes. The others may not be valid until the ranks are counted.
func nodeChoice(overrides []spec.Override) (spec.NodeChoice, error) {
	var choosing []spec.Override
	for _, override := range overrides {
		switch first, _, _ := strings.Cut(override.Key, "."); first {
		case "nodes", "hosts", "selector", "exclude", "device":
			choosing = append(choosing, override)
		}
	}
	doc, err := parseFlags(spec.KindBench, choosing...)
	if err != nil {
		return spec.NodeChoice{}, err
	}
	return spec.NodeChoice{Nodes: doc.Spec.Nodes, Hosts: doc.Spec.Hosts, Selector: doc.Spec.Selector, Exclude: doc.Spec.Exclude, Device: doc.Spec.Device}, nil
}

func setsAny(overrides []spec.Override, keys ...string) bool {
	return slices.ContainsFunc(overrides, func(o spec.Override) bool { return slices.Contains(keys, o.Key) })
}

func without(overrides []spec.Override, key string) []spec.Override {
	return slices.DeleteFunc(slices.Clone(overrides), func(o spec.Override) bool { return o.Key == key })
}

// printLeftOut names the nodes that are not tested, so that nobody takes the verdict to cover them.
func (a *app) printLeftOut(leftOut []string) {
	const most = 10
	if len(leftOut) == 0 {
		return
	}
	fmt.Fprintf(a.stderr, "This diagnosis leaves out %s:\n", spec.Count(len(leftOut), "node"))
	t := newTable(a.stderr)
	for _, why := range leftOut[:min(len(leftOut), most)] {
		t.row("  " + why)
	}
	if len(leftOut) > most {
		t.row("  and more; see `ringside nodes`")
	}
	t.flush()
}
