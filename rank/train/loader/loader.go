// Package loader reads and packs a rank's batches ahead of the steps that need them.
package loader

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"ringside/rank/train/data"
	"ringside/rank/train/model"
)

// ahead is how many batches may be ready besides the one in use.
const ahead = 2

// Partition says which rows of a global batch belong to a rank.
type Partition struct {
	Rank, Ranks  int
	Passes, Rows int // in a step, and in a pass
	// Balance distributes the rows by length. Otherwise each rank takes a contiguous range.
	Balance bool
}

// Loader delivers batches in order. Its goroutine has the set to itself until Close.
type Loader struct {
	set   data.Set
	model *model.Model
	rows  []data.Row

	free, ready chan *model.Batch
	inUse       *model.Batch
	err         error // why ready was closed
	stop        chan struct{}
	running     sync.WaitGroup
}

func start(set data.Set, m *model.Model, partition Partition, work func(*Loader) error) *Loader {
	l := &Loader{
		set: set, model: m,
		free: make(chan *model.Batch, 1+ahead), ready: make(chan *model.Batch, 1+ahead), stop: make(chan struct{}),
	}
	for range partition.Rows {
		l.rows = append(l.rows, data.NewRow(set.Columns()))
	}
	for range cap(l.free) {
		l.free <- m.NewBatch()
	}
	l.running.Go(func() {
		l.err = work(l)
		close(l.ready)
	})
	return l
}

// Train loads each pass of the steps from first to last.
func Train(set data.Set, m *model.Model, partition Partition, order data.Order, first, last int) *Loader {
	return start(set, m, partition, func(l *Loader) error {
		d := newDealer(set, m.Measure(partition.Balance), partition)
		for step := first; step <= last; step++ {
			if err := d.deal(order, step); err != nil {
				return err
			}
			for pass := range partition.Passes {
				if err := l.deliver(d.own[pass*partition.Rows:][:partition.Rows], d.counts); err != nil {
					return err
				}
			}
		}
		return context.Canceled
	})
}

// EvalPasses is how many passes each rank takes to go through a set once. The last may have few rows, or none.
func EvalPasses(rows int, partition Partition) int {
	return (rows + partition.Ranks*partition.Rows - 1) / (partition.Ranks * partition.Rows)
}

// Eval loads a set again and again, in [EvalPasses] passes each time.
func Eval(set data.Set, m *model.Model, partition Partition) *Loader {
	return start(set, m, partition, func(l *Loader) error {
		indexes := make([]int, 0, partition.Rows)
		for pass := 0; ; pass = (pass + 1) % EvalPasses(set.Rows(), partition) {
			first := (pass*partition.Ranks + partition.Rank) * partition.Rows
			indexes = indexes[:0]
			for index := first; index < min(first+partition.Rows, set.Rows()); index++ {
				indexes = append(indexes, index)
			}
			if err := l.deliver(indexes, model.Counts{}); err != nil {
				return err
			}
		}
	})
}

func (l *Loader) deliver(indexes []int, counts model.Counts) error {
	var b *model.Batch
	select {
	case b = <-l.free:
	case <-l.stop:
		return context.Canceled
	}
	for i, index := range indexes {
		if err := l.set.Read(l.rows[i], index); err != nil {
			return err
		}
	}
	l.model.Pack(b, l.rows[:len(indexes)])
	b.Global = counts
	l.ready <- b
	return nil
}

// Next returns the next batch, and takes back the one before.
func (l *Loader) Next(ctx context.Context) (*model.Batch, error) {
	if l.inUse != nil {
		l.free <- l.inUse
	}
	select {
	case l.inUse = <-l.ready:
		if l.inUse == nil {
			return nil, l.err
		}
		return l.inUse, nil
	case <-ctx.Done():
		l.inUse = nil
		return nil, context.Cause(ctx)
	}
}

// Close returns once the goroutine has ended.
func (l *Loader) Close() {
	close(l.stop)
	l.running.Wait()
}

// dealer picks a rank's rows of a global batch. Where the choice or the loss depends on
// other ranks' rows, it reads the few columns it needs of those, so ranks exchange no data.
type dealer struct {
	set       data.Set
	measure   model.Measure
	partition Partition
	row       data.Row
	global    []weighed

	own    []int // pass after pass
	counts model.Counts
}

type weighed struct{ index, tokens int }

func newDealer(set data.Set, measure model.Measure, partition Partition) *dealer {
	d := &dealer{set: set, measure: measure, partition: partition, row: data.NewRow(set.Columns()), own: make([]int, partition.Passes*partition.Rows)}
	for column := range d.row {
		if !measure.Reads(column) {
			d.row[column] = nil
		}
	}
	if measure.Needed() {
		d.global = make([]weighed, partition.Ranks*len(d.own))
	}
	return d
}

func (d *dealer) deal(order data.Order, step int) error {
	p := d.partition
	d.counts = model.Counts{Rows: order.GlobalBatch}
	for place := range d.global {
		index := order.Row(step, place)
		if err := d.set.Read(d.row, index); err != nil {
			return err
		}
		tokens, masked := d.measure.Count(d.row)
		d.global[place] = weighed{index, tokens}
		d.counts.Masked += masked
	}
	if !p.Balance {
		for i := range d.own {
			d.own[i] = order.Row(step, p.Rank*len(d.own)+i)
		}
		return nil
	}
	// Deal the longest rows first, and reverse direction each round, so that no rank always gets the longest.
	slices.SortFunc(d.global, func(a, b weighed) int { return cmp.Or(b.tokens-a.tokens, a.index-b.index) })
	for round := range d.own {
		seat := p.Rank
		if round%2 == 1 {
			seat = p.Ranks - 1 - p.Rank
		}
		d.own[round] = d.global[round*p.Ranks+seat].index
	}
	return nil
}
