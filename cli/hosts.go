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

// placed is the submission's overrides, after those that its hostfile or rank table gives.
func (s *submission) placed(ctx context.Context, c *client.Client) ([]spec.Override, error) {
	var keys map[string]any
	var names []string
	var err error
	origin := "--hostfile"
	switch {
	case s.hostfile != "" && s.rankTable != "":
		return nil, usageErrorf("--hostfile and --rank-table both say where ranks go; give one")
	case s.hostfile != "":
		names, keys, err = s.readHostfile()
	case s.rankTable != "":
		origin = "--rank-table"
		names, keys, err = s.readRankTable()
	default:
		return s.overrides, nil
	}
	if err != nil {
		return nil, err
	}
	list, err := c.Nodes(ctx)
	for i := 0; i < len(names) && err == nil; i++ {
		if names[i], err = findNode(list.Nodes, names[i]); err != nil {
			return nil, usageErrorf("%s: %v", s.hostfile+s.rankTable, err)
		}
	}
	keys["hosts"] = names
	var overrides []spec.Override
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		text, _ := json.Marshal(keys[key]) // names and numbers
		overrides = append(overrides, spec.Override{Key: key, Value: string(text), Origin: origin})
	}
	return append(overrides, s.overrides...), err
}

// sets reports whether a flag sets a key, and to what.
func sets(overrides []spec.Override, key string) (value string, given bool) {
	for _, o := range overrides {
		if o.Key == key {
			value, given = o.Value, true
		}
	}
	return value, given
}

// readHostfile takes only the first hosts if --nodes asks for fewer, and their slots unless --ranks-per-node is given.
func (s *submission) readHostfile() (names []string, keys map[string]any, err error) {
	file, err := readFile(s.hostfile, hostfile.Read)
	if err != nil {
		return nil, nil, err
	}
	var nodes int
	if value, _ := sets(s.overrides, "nodes"); json.Unmarshal([]byte(value), &nodes) == nil && nodes > 0 {
		file.Hosts = file.Hosts[:min(nodes, len(file.Hosts))]
	}
	var slots []int
	for _, host := range file.Hosts {
		names, slots = append(names, host.Name), append(slots, host.Slots)
	}
	keys = map[string]any{}
	switch _, given := sets(s.overrides, "ranks_per_node"); {
	case given || !file.Counted:
	case slices.Min(slots) == slices.Max(slots):
		keys["ranks_per_node"] = slots[0]
	default:
		keys["host_slots"] = slots
	}
	return names, keys, nil
}

func (s *submission) readRankTable() (names []string, keys map[string]any, err error) {
	table, err := readFile(s.rankTable, ranktable.Read)
	if err == nil {
		table, err = table.InRankOrder()
	}
	if problem, is := errors.AsType[*textfile.Problem](err); is {
		err = exitError{exitUsage, problem.In(s.rankTable)}
	}
	devices := make([][]int, len(table.Servers))
	for i, server := range table.Servers {
		names = append(names, server.ID)
		for _, device := range server.Devices {
			devices[i] = append(devices[i], device.ID)
		}
	}
	return names, map[string]any{"host_devices": devices, "profiles": []string{spec.ProfileMindSpore}}, err
}

// findNode takes a host for the node of its name, or else of its address, or else of its name up to the first dot.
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
		} else if len(found) > 1 {
			return "", fmt.Errorf("%s could be %s or %s; write the node's own name", host, found[0], found[1])
		}
	}
	return "", fmt.Errorf("%s is neither the name nor the address of a node; see `ringside nodes`", host)
}
