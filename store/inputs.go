package store

import "ringside/spec"

// addInputs keeps the uploads that runs name, for as long as those runs exist.
func (tx *Tx) addInputs(runs ...*Run) error {
	var rows [][]any
	for _, run := range runs {
		rows = append(rows, inputRows(run.ID, &run.Spec)...)
	}
	_, err := tx.insertRows("run_inputs (run_id, ref)", rows, "ON CONFLICT DO NOTHING")
	return err
}

// inputRows pairs an id with each upload that a spec names.
func inputRows(id int64, s *spec.Spec) [][]any {
	var rows [][]any
	for _, in := range s.Inputs() {
		if in.Path.IsBlob() {
			rows = append(rows, []any{id, string(*in.Path)})
		}
	}
	return rows
}
