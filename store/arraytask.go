package store

import (
	"fmt"

	"ringside/spec"
)

// ArrayTask finds the run that has an index in the array with an id.
func (r Reader) ArrayTask(arrayID int64, index string) (*Run, error) {
	first, err := r.Run(arrayID)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("task %d_%.40s", arrayID, oneLine(index))
	if summary := first.Summary(); !summary.NamesArray() {
		return nil, fmt.Errorf("run %d is no array, so %s %w", arrayID, name, ErrNotFound)
	}
	parameters := encode(&map[string]string{spec.ArrayTaskVariable: oneLine(index)})
	return one[Run](r.runs().Where("group_id = ? AND parameters = ?", *first.GroupID, parameters), "%s", name)
}
