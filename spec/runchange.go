package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// RunChange is what has changed in a run since its last frame.
type RunChange struct {
	// Fields has new values for keys of the run, other than ranks and attempts.
	Fields map[string]json.RawMessage `json:"fields,omitempty"`
	// Removed has the keys that the run no longer has.
	Removed []string `json:"removed,omitempty"`
	// Attempts and Ranks each replace the entry with the same number, or are new.
	Attempts []Attempt `json:"attempts,omitempty"`
	Ranks    []Rank    `json:"ranks,omitempty"`
	// NewRanks says that Ranks replaces the whole list, as it does for a new attempt.
	NewRanks bool `json:"new_ranks,omitempty"`
}

// RunBuilder rebuilds a run from its run and run_change frames. The zero value expects a run frame first.
type RunBuilder struct {
	fields   map[string]json.RawMessage // without ranks and attempts
	ranks    []Rank
	attempts []Attempt
}

// Apply takes the data of a run frame or a run_change frame.
func (b *RunBuilder) Apply(kind FrameType, data []byte) error {
	apply := b.change
	if kind == FrameRun {
		apply = b.replace
	}
	if err := apply(data); err != nil {
		return fmt.Errorf("read a %s frame: %w", kind, err)
	}
	return nil
}

func (b *RunBuilder) replace(data []byte) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	var lists struct {
		Ranks    []Rank    `json:"ranks"`
		Attempts []Attempt `json:"attempts"`
	}
	if err := json.Unmarshal(data, &lists); err != nil {
		return err
	}
	delete(fields, "ranks")
	delete(fields, "attempts")
	*b = RunBuilder{fields: fields, ranks: lists.Ranks, attempts: lists.Attempts}
	return nil
}

func (b *RunBuilder) change(data []byte) error {
	if b.fields == nil {
		return errors.New("no run frame came before it")
	}
	var change RunChange
	if err := json.Unmarshal(data, &change); err != nil {
		return err
	}
	maps.Copy(b.fields, change.Fields)
	for _, key := range change.Removed {
		delete(b.fields, key)
	}
	if change.NewRanks {
		b.ranks = []Rank{}
	}
	for _, rank := range change.Ranks {
		b.ranks = upsert(b.ranks, rank, func(r Rank) int { return r.Rank })
	}
	for _, attempt := range change.Attempts {
		b.attempts = upsert(b.attempts, attempt, func(a Attempt) int { return a.Number })
	}
	return nil
}

// upsert puts an item into a list that is sorted by key, in place of any with the same key.
func upsert[T any](list []T, item T, key func(T) int) []T {
	i, found := slices.BinarySearchFunc(list, key(item), func(other T, target int) int { return key(other) - target })
	if found {
		list[i] = item
		return list
	}
	return slices.Insert(list, i, item)
}

// Run is the run as it stands. Later frames do not change it.
func (b *RunBuilder) Run() (Run, error) {
	fields, err := json.Marshal(b.fields)
	if err != nil {
		return Run{}, err
	}
	var run Run
	if err := json.Unmarshal(fields, &run); err != nil {
		return Run{}, fmt.Errorf("read a run: %w", err)
	}
	run.Ranks = slices.Clone(b.ranks)
	run.Attempts = slices.Clone(b.attempts)
	return run, nil
}

// JSON is the run as the data of a run frame.
func (b *RunBuilder) JSON() (json.RawMessage, error) {
	ranks, err := json.Marshal(b.ranks)
	if err != nil {
		return nil, err
	}
	attempts, err := json.Marshal(b.attempts)
	if err != nil {
		return nil, err
	}
	members := map[string]json.RawMessage{"ranks": ranks, "attempts": attempts}
	maps.Copy(members, b.fields)

	// Keys keep the order of Run's fields. Those of a newer server go last.
	var encoded [][]byte
	add := func(key string) {
		if value, found := members[key]; found {
			encoded = append(encoded, fmt.Appendf(nil, "%q:%s", key, value))
			delete(members, key)
		}
	}
	for field := range reflect.TypeFor[Run]().Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		add(key)
	}
	for key := range members {
		add(key)
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(encoded, []byte(","))), nil
}
