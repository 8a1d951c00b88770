package trainlog

// lastStep is the highest step that is read. A float64 holds the sum of two such steps exactly.
const lastStep = 1<<52 - 1

// stepCount turns the steps that a script prints into those of the whole run. Steps that start again with each epoch are counted on.
type stepCount struct {
	Started  bool  `json:"started,omitempty"`
	First    int64 `json:"first,omitempty"`     // as printed
	Last     int64 `json:"last,omitempty"`      // as printed
	Offset   int64 `json:"offset,omitempty"`    // the steps of earlier epochs
	NewEpoch bool  `json:"new_epoch,omitempty"` // since the last step
}

func (c *stepCount) current() int64 { return c.Offset + c.Last }

// advance takes the next printed step.
func (c *stepCount) advance(printed int64) int64 {
	printed = min(printed, lastStep)
	switch {
	case !c.Started:
		c.Started = true
		c.First = printed
	case printed <= c.Last && c.NewEpoch, printed < c.Last && printed <= c.First:
		c.Offset = min(c.Offset+c.Last+max(1-printed, 0), lastStep)
	case printed < c.Last: // from a rank that is behind
		return c.Offset + printed
	}
	c.Last = printed
	c.NewEpoch = false
	return c.Offset + printed
}

// peek is the step of the whole run for a printed one that must not move the count.
func (c *stepCount) peek(printed int64) int64 {
	if !c.NewEpoch && printed < c.Last {
		return c.Offset + printed
	}
	ahead := *c
	return ahead.advance(printed)
}

// moveTo goes on to a step of the whole run.
func (c *stepCount) moveTo(step int64) int64 {
	step = min(step, lastStep)
	if !c.Started {
		c.Started = true
		c.First = step
	}
	c.Last = max(c.Last, step-c.Offset)
	c.NewEpoch = false
	return step
}

// basis is the kind of line that a reader's steps come from. A later kind beats an earlier one. It is stored, so the numbers must stay.
type basis int

const (
	basisUnknown basis = iota
	// basisValues is any line with values, while none has had the training loss.
	basisValues
	// basisEpochs is a loss with only its epoch.
	basisEpochs
	// basisCount is a loss with no step, which follows the progress bar or the one before.
	basisCount
	// basisBar is a loss in a progress bar.
	basisBar
	// basisStated is a loss with its step.
	basisStated
)

// trains reports whether the reader's steps come from lines with the training loss.
func (r *Reader) trains() bool { return r.Started && r.Basis != basisValues }

// hasCurve reports whether the training loss has come at more than one step.
func (r *Reader) hasCurve() bool { return r.trains() && r.Last > r.First }

// beats reports whether earlier lines give the loss better than a line of this kind.
func (r *Reader) beats(b basis) bool {
	switch {
	case r.Basis == basisStated, r.Led > 0:
		return b < basisStated
	case r.Basis == basisCount:
		return b == basisEpochs && r.Last > r.First
	}
	return r.Basis == basisBar && b < basisBar
}

// rebase takes the steps from lines of this kind. What worse kinds have counted is forgotten.
func (r *Reader) rebase(b basis) {
	switch {
	case b == r.Basis:
		return
	case r.Basis == basisValues, r.Basis != basisUnknown && b >= basisBar:
		r.stepCount = stepCount{NewEpoch: r.NewEpoch}
		r.Counted = nil
	case r.Basis == basisEpochs && r.Last > r.First: // a stray loss does not end a curve of epochs
		return
	}
	r.Basis = b
	if b == basisStated {
		r.Led = 0
		r.Doubt = nil
	}
}

// now is the step that training has reached, which is that of a value with no step of its own.
func (r *Reader) now() int64 {
	if r.Basis == basisStated || r.Led > 0 {
		return max(r.current(), r.Led-1)
	}
	if r.Doubt.isLikelyStep() && !r.hasCurve() {
		return r.Doubt.Step
	}
	if r.Basis == basisEpochs {
		return max(r.current(), r.Epoch)
	}
	return max(r.current(), r.barStep())
}

// guess finds the step of a line that states none, from its "[3] " label, the progress bar or the epoch. label is -1 if there is none.
func (r *Reader) guess(label int64, b basis) int64 {
	last := r.current()
	switch {
	case label > last, label == 0 && !r.Started && r.BarLength == 0:
		return r.moveTo(label)
	case b != basisEpochs && r.barStep() > last && (r.Bar < r.BarLength || r.OwnBar):
		r.OwnBar = true
		return r.moveTo(r.barStep())
	case r.NewEpoch && r.Epoch > last:
		return r.moveTo(r.Epoch)
	}
	return r.moveTo(last + 1)
}

func (r *Reader) noteEpoch(epoch int64) {
	if epoch != r.Epoch {
		r.Epoch = epoch
		r.NewEpoch = true
	}
}
