package store

// addTags indexes the tags of stored runs that have none indexed yet. The rows outlive a deleted run.
func (tx *Tx) addTags(runs ...*Run) error {
	var rows [][]any
	for _, run := range runs {
		for _, tag := range run.Spec.Tags {
			rows = append(rows, []any{run.ID, tag})
		}
	}
	_, err := tx.insertRows("run_tags (run_id, tag)", rows, "")
	return err
}
