package store

// SubmitEnv is a submitter's environment, encrypted. One row serves all the runs of an array.
type SubmitEnv struct {
	FirstRun int64 `gorm:"primaryKey;autoIncrement:false"`
	LastRun  int64
	UserName string
	Ref      string
	Sealed   []byte
}

// SubmitEnv finds one of a user's environments.
func (r Reader) SubmitEnv(user, ref string) (*SubmitEnv, error) {
	return one[SubmitEnv](r.db.Where("ref = ? AND user_name = ?", oneLine(ref), user), "that environment")
}

// AddSubmitEnv keeps an environment for as long as one of its runs exists.
func (tx *Tx) AddSubmitEnv(e *SubmitEnv) error { return tx.db.Create(e).Error }

// deleteUnusedSubmitEnv is for a run that has just been deleted. A stage that still exists may have runs to store.
func (tx *Tx) deleteUnusedSubmitEnv(runID int64) error {
	return tx.db.Exec(`DELETE FROM submit_envs WHERE first_run = (SELECT MAX(first_run) FROM submit_envs WHERE first_run <= ?)
		AND NOT EXISTS (SELECT 1 FROM runs WHERE id BETWEEN first_run AND last_run AND NOT deleted)
		AND NOT EXISTS (SELECT 1 FROM stages WHERE id = first_run)`, runID).Error
}
