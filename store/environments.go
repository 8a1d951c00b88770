package store

import "ringside/spec"

type environment struct {
	AttemptID string
	Rank      int
	Variables map[string]string `gorm:"serializer:json"`
}

// SaveEnvironment keeps the variables that a rank was started with.
func (tx *Tx) SaveEnvironment(attemptID string, rank int, variables map[string]string) error {
	return tx.insertIfAbsent(&environment{attemptID, rank, variables})
}

// Environment reads what SaveEnvironment kept.
func (r Reader) Environment(attempt *Attempt, rank int) (spec.Environment, error) {
	row, err := one[environment](r.db.Where("attempt_id = ? AND rank = ?", attempt.ID, rank), "the environment of rank %d, which only a command that started has,", rank)
	if err != nil {
		return spec.Environment{}, err
	}
	return spec.Environment{Rank: rank, Attempt: attempt.Number, Variables: row.Variables}, nil
}
