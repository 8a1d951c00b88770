package store

import (
	"crypto/sha256"
	"database/sql"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"ringside/spec"
)

// publishedRun is what a run's stream has said so far, in enough detail to tell what has changed since.
type publishedRun struct {
	RunID int64 `gorm:"primaryKey;autoIncrement:false"`
	// Attempt and AttemptID name the attempt whose ranks the stream holds.
	Attempt   int
	AttemptID string
	Digests   map[string]string `gorm:"serializer:json"` // of each of the run's own fields, by JSON key
	// WholeBytes is the size of the last whole frame, and ChangeBytes that of the changes since.
	WholeBytes, ChangeBytes int
}

// outgrown reports whether rebuilding the run has become much slower than reading it whole.
// The changes outweigh each new whole frame, so stored bytes still grow linearly.
func (p *publishedRun) outgrown() bool {
	const minBytes = 4 << 20
	return p.ChangeBytes > max(4*p.WholeBytes, minBytes)
}

// publishChange adds a frame to a run's stream, with what has changed since its last one.
func (tx *Tx) publishChange(run *Run) error {
	published := &publishedRun{RunID: run.ID}
	var digests []byte
	err := tx.db.Raw("SELECT attempt, attempt_id, digests, whole_bytes, change_bytes FROM published_runs WHERE run_id = ?", run.ID).
		Row().Scan(&published.Attempt, &published.AttemptID, &digests, &published.WholeBytes, &published.ChangeBytes)
	if errors.Is(err, sql.ErrNoRows) {
		return tx.publishWhole(run)
	}
	if err != nil {
		return err
	}
	if err := decode(digests, &published.Digests); err != nil {
		return err
	}

	var change spec.RunChange
	if err := published.diffFields(run, &change); err != nil {
		return err
	}
	if run.hasAttempts() {
		if err := tx.diffAttempts(published, &change); err != nil {
			return err
		}
		if change.NewRanks && published.outgrown() {
			return tx.publishWhole(run) // the frame would hold every rank anyway
		}
		if err := tx.diffRanks(published, &change); err != nil {
			return err
		}
	}
	data, err := json.Marshal(change)
	if err != nil {
		return err
	}
	published.ChangeBytes += len(data)
	return tx.publishRunFrame(published, spec.FrameRunChange, data)
}

// publishWhole adds a frame that the changes after it build on.
func (tx *Tx) publishWhole(run *Run) error {
	whole, err := tx.withRanks(run)
	if err != nil {
		return err
	}
	data, err := json.Marshal(whole)
	if err != nil {
		return err
	}
	published := &publishedRun{RunID: run.ID, WholeBytes: len(data)}
	if err := published.diffFields(run, &spec.RunChange{}); err != nil {
		return err
	}
	if len(whole.Attempts) > 0 {
		latest, err := tx.AttemptOf(run.ID, whole.Attempts[len(whole.Attempts)-1].Number)
		if err != nil {
			return err
		}
		published.Attempt = latest.Number
		published.AttemptID = latest.ID
		if err := tx.markAttemptsPublished(run.ID); err != nil {
			return err
		}
		if err := tx.markRanksPublished(latest.ID); err != nil {
			return err
		}
	}
	return tx.publishRunFrame(published, spec.FrameRun, data)
}

func (tx *Tx) publishRunFrame(published *publishedRun, kind spec.FrameType, data json.RawMessage) error {
	err := tx.db.Exec(`INSERT INTO published_runs (run_id, attempt, attempt_id, digests, whole_bytes, change_bytes) VALUES (?, ?, ?, ?, ?, ?)
		ON CONFLICT (run_id) DO UPDATE SET attempt = excluded.attempt, attempt_id = excluded.attempt_id, digests = excluded.digests,
			whole_bytes = excluded.whole_bytes, change_bytes = excluded.change_bytes`,
		published.RunID, published.Attempt, published.AttemptID, encode(&published.Digests), published.WholeBytes, published.ChangeBytes).Error
	if err != nil {
		return err
	}
	return tx.publish(published.RunID, kind, published.RunID, data)
}

// diffFields adds those of the run's own fields that differ from the published ones to change, and notes them as published.
func (p *publishedRun) diffFields(run *Run, change *spec.RunChange) error {
	data, err := json.Marshal(run.ownFields())
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, &change.Fields); err != nil {
		return err
	}
	digests := map[string]string{}
	for key, value := range change.Fields {
		sum := sha256.Sum256(value)
		digests[key] = base64.RawStdEncoding.EncodeToString(sum[:12])
		if digests[key] == p.Digests[key] {
			delete(change.Fields, key)
		}
	}
	for key := range p.Digests {
		if _, kept := digests[key]; !kept {
			change.Removed = append(change.Removed, key)
		}
	}
	slices.Sort(change.Removed)
	p.Digests = digests
	return nil
}

// diffAttempts adds the new and changed attempts to change, and notes them as published.
func (tx *Tx) diffAttempts(published *publishedRun, change *spec.RunChange) error {
	attempts, err := all[Attempt](tx.db.Omit("layout").Where("run_id = ? AND unpublished", published.RunID).Order("number"))
	if err != nil || len(attempts) == 0 {
		return err
	}
	for _, attempt := range attempts {
		change.Attempts = append(change.Attempts, attempt.describe())
	}
	if latest := attempts[len(attempts)-1]; latest.Number > published.Attempt {
		change.NewRanks = true
		published.Attempt = latest.Number
		published.AttemptID = latest.ID
	}
	return tx.markAttemptsPublished(published.RunID)
}

// diffRanks adds the changed ranks, or all those of a new attempt, to change, and notes them as published.
func (tx *Tx) diffRanks(published *publishedRun, change *spec.RunChange) error {
	condition := "unpublished"
	if change.NewRanks {
		condition = "guest IS NULL"
	}
	ranks, err := tx.describeRanksWhere(published.AttemptID, condition, 0)
	if err != nil || len(ranks) == 0 {
		return err
	}
	change.Ranks = ranks
	return tx.markRanksPublished(published.AttemptID)
}

func (tx *Tx) markAttemptsPublished(runID int64) error {
	return tx.db.Exec("UPDATE attempts SET unpublished = FALSE WHERE run_id = ? AND unpublished", runID).Error
}

func (tx *Tx) markRanksPublished(attemptID string) error {
	return tx.db.Exec("UPDATE processes SET unpublished = FALSE WHERE attempt_id = ? AND unpublished", attemptID).Error
}

// RunAt rebuilds a run as its stream showed it at a cursor.
func (r Reader) RunAt(runID, cursor int64) (*spec.RunBuilder, error) {
	var run spec.RunBuilder
	var kind string
	var data []byte
	query := r.db.Raw(`SELECT type, data FROM frames WHERE stream = ? AND seq <= ? AND seq >=
		(SELECT seq FROM frames WHERE stream = ? AND seq <= ? AND type = ? ORDER BY seq DESC LIMIT 1) ORDER BY seq`,
		runID, cursor, runID, cursor, spec.FrameRun)
	found := false
	err := each(query, []any{&kind, &data}, func() error {
		found = true
		return run.Apply(spec.FrameType(kind), data)
	})
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, fmt.Errorf("run %d %w", runID, ErrNotFound)
	}
	return &run, nil
}
