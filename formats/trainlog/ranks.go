package trainlog

// Fork gives the reader of a new label's lines, which counts on from the lines so far.
func (r *Reader) Fork() *Reader {
	fork := &Reader{stepCount: r.stepCount, Epoch: r.Epoch, Finite: r.Finite, Bar: r.Bar, BarLength: r.BarLength, BarOffset: r.BarOffset}
	fork.HeldOutLogger = r.HeldOutLogger
	if !r.trains() {
		fork.stepCount = stepCount{NewEpoch: r.NewEpoch}
	}
	return fork
}

// Follow takes over the latest epoch, stated step and progress bar of the reader of a log's unlabelled lines.
// One rank usually prints those for all, and without a label.
func (r *Reader) Follow(shared *Reader) {
	if shared.Epoch != r.SharedEpoch {
		r.SharedEpoch = shared.Epoch
		r.noteEpoch(shared.Epoch)
	}
	if r.Basis != basisStated && (shared.Basis == basisStated || shared.Led > 0) {
		r.Led = shared.now() + 1
	}
	if shared.Bar == r.SharedBar {
		return
	}
	r.SharedBar = shared.Bar
	if !r.trains() || shared.BarLength == r.BarLength {
		r.Bar = shared.Bar
		r.BarLength = shared.BarLength
		r.BarOffset = shared.BarOffset
	}
}

// Lead tells the reader of a log's unlabelled lines of a step that this one's lines have stated.
func (r *Reader) Lead(shared *Reader) {
	if r != shared && r.Basis == basisStated {
		shared.Led = max(shared.Led, r.current()+1)
	}
}
