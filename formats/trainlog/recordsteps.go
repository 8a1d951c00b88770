package trainlog

import (
	"slices"

	"ringside/spec"
)

// maxCounters bounds the kinds of record whose steps are followed apart. Others start again when the leading kind does.
const maxCounters = 32

// Records counts the steps of one rank's records. Steps that start again with each epoch are counted on.
// The zero value is ready, and it survives JSON.
type Records struct {
	Step int64 `json:"step,omitempty"` // of the last record
	// Counters has one entry for each kind of record, since a script may count its loss by batches and its accuracy by epochs.
	Counters []counter `json:"counters,omitempty"`
}

// counter follows the steps of the records that have a value of its name.
type counter struct {
	Name   string `json:"name"`
	First  int64  `json:"first,omitempty"`  // as stated, in this epoch
	Last   int64  `json:"last,omitempty"`   // as stated
	Stride int64  `json:"stride,omitempty"` // between this epoch's first two steps
	Offset int64  `json:"offset,omitempty"` // the steps of earlier epochs
	Epoch  int64  `json:"epoch,omitempty"`
}

// Advance gives the next record's step. One that states none follows the record before or, if
// a library logged it, the last of its kind. shared says that several ranks may take turns in these records.
func (r *Records) Advance(record Record, shared bool) int64 {
	step, stated := record.Whole(keyStep)
	if !stated && !record.logged {
		r.Step++
		return r.Step
	}
	leading := r.leadingOffset()
	c, fresh := r.counterOf(record)
	switch {
	case c == nil && !stated:
		r.Step++
	case c == nil:
		r.Step = leading + step
	case !stated:
		r.Step = r.furthestIn(record) + 1
		c.Last = r.Step - c.Offset
	case fresh:
		c.start(step, leading, record.epoch())
		r.Step = leading + step
	default:
		r.Step = c.advance(step, record, leading, shared)
	}
	if c != nil && record.logged {
		r.bringAlong(record, *c)
	}
	return r.Step
}

// furthestIn is the highest step that any of a record's names has reached.
func (r *Records) furthestIn(record Record) (step int64) {
	for _, c := range r.Counters {
		if record.has(c.Name) {
			step = max(step, c.Offset+c.Last)
		}
	}
	return step
}

// bringAlong moves the counters of a record's other names up to the one that counted it.
// A library may group the same names differently next time, as when a flush falls between them.
func (r *Records) bringAlong(record Record, leader counter) {
	for i, c := range r.Counters {
		if c.Offset+c.Last < r.Step && record.has(c.Name) {
			r.Counters[i] = leader
			r.Counters[i].Name = c.Name
		}
	}
}

// leadingOffset is the offset of the kind that has come furthest.
func (r *Records) leadingOffset() int64 {
	var leader counter
	for _, c := range r.Counters {
		if c.Offset+c.Last > leader.Offset+leader.Last {
			leader = c
		}
	}
	return leader.Offset
}

// counterOf finds or adds the counter of a record's kind. It returns nil if there is no room, or the record has no values.
func (r *Records) counterOf(record Record) (c *counter, fresh bool) {
	hasLoss := record.has(spec.SeriesLoss)
	for i := range r.Counters {
		name := r.Counters[i].Name
		if record.has(name) && (!hasLoss || name == spec.SeriesLoss) {
			return &r.Counters[i], false
		}
	}
	name := spec.SeriesLoss
	if !hasLoss {
		i := slices.IndexFunc(record.values.found, func(f field) bool { return !slices.Contains(inAnyRecord, f.key) })
		if i < 0 || len(r.Counters) >= maxCounters {
			return nil, false
		}
		name = record.values.found[i].key
	}
	r.Counters = append(r.Counters, counter{Name: name})
	return &r.Counters[len(r.Counters)-1], true
}

// inAnyRecord has the names that say nothing of a record's kind.
var inAnyRecord = []string{keyEpoch, "global_step", "rank", "local_rank", "global_rank", "world_rank", "time", "timestamp"}

func (c *counter) start(step, offset, epoch int64) {
	*c = counter{Name: c.Name, First: step, Last: step, Offset: offset, Epoch: epoch}
}

// advance turns a stated step into one of the whole run. A step that goes back only
// part of the way, as after a resume from a checkpoint, keeps its number.
func (c *counter) advance(step int64, record Record, leadingOffset int64, shared bool) int64 {
	epoch := record.epoch()
	byEpochAlone := shared && record.HasEpoch()
	if byEpochAlone && epoch < c.Epoch { // from a rank that is behind
		return min(step, c.Offset)
	}
	if step > c.Last {
		if c.Stride == 0 {
			c.Stride = step - c.Last
		}
		c.Last = step
		c.Epoch = epoch
		return c.Offset + step
	}
	newEpoch := epoch > c.Epoch && (step < c.Last || step == c.First)
	backAtStart := step < c.Last && (step <= c.First || !shared && step < c.First+c.Stride)
	switch {
	case leadingOffset > c.Offset && leadingOffset+step > c.Offset+c.Last:
		c.start(step, leadingOffset, epoch)
	case newEpoch, backAtStart && !byEpochAlone:
		c.start(step, min(c.Offset+c.Last+max(1-step, 0), lastStep), epoch)
	}
	return c.Offset + step
}
