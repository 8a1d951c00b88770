package lifecycle

// settleGoodput gives the run its goodput as of the attempt's end, so that lists and frames need not work it out.
// It also enters the attempt in the ledger.
func (w *attemptWrite) settleGoodput() error {
	timeline, err := w.tx.Timeline(w.run, w.tx.Now)
	if err != nil {
		return err
	}
	w.run.Goodput = timeline.Goodput
	return w.tx.RecordUsage(w.run, w.attempt, timeline)
}
