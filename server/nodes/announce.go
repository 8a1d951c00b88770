package nodes

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ringside/spec"
	"ringside/store"
)

// maxNamed bounds the nodes, and the runs, that an event's text names.
const maxNamed = 8

// announceLost sends one event for all the nodes that were lost at once. A user's event has only their own runs, and the nodes of those.
func announceLost(tx *store.Tx, lost []store.Node) error {
	if len(lost) == 0 || !tx.KeepsEvents() {
		return nil
	}
	byName := make(map[string]*store.Node, len(lost))
	for i := range lost {
		byName[lost[i].Name] = &lost[i]
	}
	names := slices.Sorted(maps.Keys(byName))
	tenancies, err := tx.Tenancies(names)
	if err != nil {
		return err
	}
	if err := tx.Announce(lostEvent(names, byName[names[0]], runsOf(tenancies))); err != nil {
		return err
	}
	byUser := map[string][]store.Tenancy{}
	for _, tenancy := range tenancies {
		byUser[tenancy.UserName] = append(byUser[tenancy.UserName], tenancy)
	}
	delete(byUser, store.ServerReceiver)
	for user, own := range byUser {
		names := distinct(own, func(t store.Tenancy) string { return t.Node })
		runs := runsOf(own)
		event := lostEvent(names, byName[names[0]], runs)
		if event.Node != nil {
			event.Node.Runs = slices.DeleteFunc(event.Node.Runs, func(r spec.NodeRun) bool { return !slices.Contains(runs, r.Run) })
		}
		if err := tx.AnnounceTo(user, event); err != nil {
			return err
		}
	}
	return nil
}

func lostEvent(names []string, first *store.Node, runs []string) spec.Event {
	event := spec.Event{Type: spec.EventNodeLost, Nodes: names}
	if len(names) == 1 {
		event.Node = new(first.Describe())
		event.Text = fmt.Sprintf("%s is lost: %s", first.Name, first.LostReason)
	} else {
		event.Text = fmt.Sprintf("%s are lost (%s); %s: %s", spec.Count(len(names), "node"), listSome(names), first.Name, first.LostReason)
	}
	switch {
	case len(runs) == 1:
		event.Text += "; run " + runs[0] + " was there"
	case len(runs) > 1:
		event.Text += "; runs " + listSome(runs) + " were there"
	}
	return event
}

func runsOf(tenancies []store.Tenancy) []string {
	var ids []string
	for _, id := range distinct(tenancies, func(t store.Tenancy) int64 { return t.RunID }) {
		ids = append(ids, store.FormatID(id))
	}
	return ids
}

// distinct lists the values of one field, in order.
func distinct[T cmp.Ordered](tenancies []store.Tenancy, field func(store.Tenancy) T) []T {
	values := make([]T, len(tenancies))
	for i, tenancy := range tenancies {
		values[i] = field(tenancy)
	}
	slices.Sort(values)
	return slices.Compact(values)
}

func listSome(names []string) string {
	if len(names) <= maxNamed {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), len(names)-maxNamed)
}
