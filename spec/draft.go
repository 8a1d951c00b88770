package spec

import (
	"cmp"
	"errors"
	"slices"
	"strings"
)

// Draft is the specs of a file as far as they could be read, so that a caller can add the faults that only it can see.
type Draft struct {
	// Documents are valid only if there are no faults. A value that could not be read has its default.
	Documents []*Document
	Faults    Invalid
}

// Gather adds the faults that err holds, except at keys that have one already. It returns any error that is not an [Invalid].
func (errs *Invalid) Gather(err error) error {
	invalid, ok := errors.AsType[Invalid](err)
	if !ok {
		return err
	}
	earlier := *errs
	for _, fault := range invalid {
		if len(*errs) < maxProblems && !slices.ContainsFunc(earlier, fault.isAtKeyOf) {
			*errs = append(*errs, fault)
		}
	}
	return nil
}

// GatherAll is [Invalid.Gather] for the results of several checks.
func (errs *Invalid) GatherAll(results ...error) error {
	for _, result := range results {
		if err := errs.Gather(result); err != nil {
			return err
		}
	}
	return nil
}

// ByLine returns the faults in the order of their lines.
func (errs Invalid) ByLine() Invalid {
	return slices.SortedStableFunc(slices.Values(errs), func(a, b FieldError) int { return cmp.Compare(a.Line, b.Line) })
}

// Err is nil if there is no fault.
func (errs Invalid) Err() error {
	if len(errs) == 0 {
		return nil
	}
	return errs
}

func (e FieldError) isAtKeyOf(other FieldError) bool {
	return e.Field == other.Field && e.Line == other.Line && e.Column == other.Column
}

// dependencies lists the keys whose checks would go wrong if other keys had their defaults in place of what the user meant.
var dependencies = []struct{ checked, against []string }{
	{
		checked: []string{"nodes", "ranks_per_node", "host_slots", "host_devices", "comm", "bench.root", "bench.collective", "train.inject", "diagnose", "slurm.ntasks"},
		against: []string{"nodes", "ranks_per_node", "hosts", "host_slots", "host_devices"},
	},
	{checked: []string{"bench.max_bytes"}, against: []string{"bench.collective", "bench.min_bytes", "bench.factor", "bench.step_bytes"}},
	{checked: []string{"comm"}, against: []string{"comm"}},
	{checked: []string{"train"}, against: []string{"train.model"}},
	{checked: []string{"train.config"}, against: []string{"train.config"}},
	{checked: []string{"train.optimizer"}, against: []string{"train.optimizer.name"}},
	{checked: []string{"train.schedule"}, against: []string{"train.schedule.name"}},
	{checked: []string{"train.loss_scale"}, against: []string{"train.loss_scale"}},
	{checked: []string{"train.inject"}, against: []string{"train.steps"}},
	{checked: []string{"requeue"}, against: []string{"train.checkpoint_every"}},
	{checked: []string{"diagnose"}, against: []string{"preflight"}},
	{checked: []string{"command", "readers_per_node"}, against: []string{"launch", "slurm", "shell"}},
	{checked: []string{"hang_timeout", "on_straggler"}, against: []string{"probe"}},
	{checked: []string{"keep"}, against: []string{"profiles"}},
	{checked: []string{"mounts"}, against: []string{"image"}},
	{checked: []string{"max_parallel"}, against: []string{"matrix"}},
	{checked: []string{"slurm.signal_batch"}, against: []string{"signal"}},
}

// validateWhatWasRead checks how a decoded spec's keys fit together. It leaves out each fault that may only follow from a key that was not read.
func (d *decoder) validateWhatWasRead(s *Spec) {
	unread := d.misspelt
	for _, fault := range d.list {
		unread = append(unread, fault.Field)
	}
	if d.exhausted() || s.Kind == "" {
		return
	}
	found := problems{at: d.at}
	s.expandExclude(&found)
	s.validate(&found)
	for _, fault := range found.list {
		follows := slices.ContainsFunc(unread, func(key string) bool { return dependsOn(fault.Field, key) })
		if !follows && len(d.list) < maxProblems {
			d.list = append(d.list, fault)
		}
	}
}

// dependsOn reports whether the check of a field reads a key.
func dependsOn(field, key string) bool {
	if overlaps(field, key) {
		return true
	}
	for _, each := range dependencies {
		isChecked := slices.ContainsFunc(each.checked, func(checked string) bool { return isWithin(field, checked) })
		if isChecked && slices.ContainsFunc(each.against, func(against string) bool { return overlaps(key, against) }) {
			return true
		}
	}
	return false
}

func overlaps(a, b string) bool { return isWithin(a, b) || isWithin(b, a) }

// isWithin reports whether a dotted key is outer, or lies below it.
func isWithin(key, outer string) bool {
	return key == outer || strings.HasPrefix(key, outer+".") || strings.HasPrefix(key, outer+"[")
}
