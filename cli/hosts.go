package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ringside/client"
	"ringside/formats/hostfile"
	"ringside/formats/ranktable"
	"ringside/formats/textfile"
	"ringside/spec"
)

// hostPlacement is what a hostfile or a rank table says of where ranks go.
type hostPlacement struct {
	flag, path string         // where it came from, for errors
	hosts      []string       // as the file names them
	keys       map[string]any // the other keys of the spec that it sets
}

// placed returns the overrides that the hostfile or rank table gives, followed by those of the other flags.
func (s *submission) placed(ctx context.Context, c *client.Client) ([]spec.Override, error) {
	if s.hostfile == "" && s.rankTable == "" {
		return s.overrides, nil
	}
	placement, err := s.readPlacement()
	if err != nil {
		return nil, err
	}
	list, err := c.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	var nodes []string
	for _, host := range placement.hosts {
		node, err := findNode(list.Nodes, host)
		if err != nil {
			return nil, usageErrorf("%s: %v", placement.path, err)
		}
		nodes = append(nodes, node)
	}
	placement.keys["hosts"] = nodes

	var overrides []spec.Override
	for _, key := range slices.Sorted(maps.Keys(placement.keys)) {
		text, _ := json.Marshal(placement.keys[key]) // Names and numbers always marshal.
		overrides = append(overrides, spec.Override{Key: key, Value: string(text), Origin: placement.flag})
	}
	return append(overrides, s.overrides...), nil
}

func (s *submission) readPlacement() (hostPlacement, error) {
	switch {
	case s.hostfile != "" && s.rankTable != "":
		return hostPlacement{}, usageErrorf("--hostfile and --rank-table both say where ranks go; give one")
	case s.hostfile != "":
		return s.readHostfile()
	}
	return s.readRankTable()
}

// readHostfile takes only the first hosts if --nodes asks for fewer. It takes their slots unless --ranks-per-node is given.
func (s *submission) readHostfile() (hostPlacement, error) {
	file, err := readFile(s.hostfile, hostfile.Read)
	if err != nil {
		return hostPlacement{}, err
	}
	if nodes := s.nodeCount(); nodes > 0 {
		file.Hosts = file.Hosts[:min(nodes, len(file.Hosts))]
	}
	placement := hostPlacement{flag: "--hostfile", path: s.hostfile, keys: map[string]any{}}
	var slots []int
	for _, host := range file.Hosts {
		placement.hosts = append(placement.hosts, host.Name)
		slots = append(slots, host.Slots)
	}
	if setsAny(s.overrides, "ranks_per_node") || !file.Counted {
		return placement, nil
	}
	if slices.Min(slots) == slices.Max(slots) {
		placement.keys["ranks_per_node"] = slots[0]
	} else {
		placement.keys["host_slots"] = slots
	}
	return placement, nil
}

// nodeCount is the number of nodes that the flags ask for. It is 0 if they give none, or one that the spec will refuse.
func (s *submission) nodeCount() int {
	for _, override := range slices.Backward(s.overrides) {
		if override.Key != "nodes" {
			continue
		}
		var nodes int
		if err := json.Unmarshal([]byte(override.Value), &nodes); err != nil {
			return 0
		}
		return nodes
	}
	return 0
}

func (s *submission) readRankTable() (hostPlacement, error) {
	table, err := readFile(s.rankTable, ranktable.Read)
	if err != nil {
		return hostPlacement{}, err
	}
	table, err = table.InRankOrder()
	if problem, ok := errors.AsType[*textfile.Problem](err); ok {
		return hostPlacement{}, exitError{exitUsage, problem.In(s.rankTable)}
	}
	if err != nil {
		return hostPlacement{}, err
	}
	placement := hostPlacement{flag: "--rank-table", path: s.rankTable}
	devices := make([][]int, len(table.Servers))
	for i, server := range table.Servers {
		placement.hosts = append(placement.hosts, server.ID)
		for _, device := range server.Devices {
			devices[i] = append(devices[i], device.ID)
		}
	}
	placement.keys = map[string]any{"host_devices": devices, "profiles": []string{spec.ProfileMindSpore}}
	return placement, nil
}

// findNode finds the node that a host stands for: by name, or else by address, or else by the name up to its first dot.
func findNode(nodes []spec.Node, host string) (string, error) {
	short := func(name string) string {
		if first, _, _ := strings.Cut(name, "."); strings.Trim(first, "0123456789") != "" {
			return strings.ToLower(first)
		}
		return name
	}
	for _, matches := range []func(spec.Node) bool{
		func(n spec.Node) bool { return n.Name == host },
		func(n spec.Node) bool { return n.Address == host },
		func(n spec.Node) bool { return short(n.Name) == short(host) },
	} {
		var found []string
		for _, node := range nodes {
			if matches(node) {
				found = append(found, node.Name)
			}
		}
		if len(found) == 1 {
			return found[0], nil
		}
		if len(found) > 1 {
			return "", fmt.Errorf("%s could be %s or %s; write the node's own name", host, found[0], found[1])
		}
	}
	return "", fmt.Errorf("%s is neither the name nor the address of a node; see `ringside nodes`", host)
}
