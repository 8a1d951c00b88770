package store

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"ringside/spec"
)

// Holder is who keeps a run from starting.
type Holder struct {
	User  string `json:"user"`
	Admin bool   `json:"admin,omitempty"`
}

// Held reports whether the run is kept from starting an attempt.
func (r *Run) Held() bool { return r.HeldBy != nil && !r.State.Ended() }

func (r *Run) holder() string {
	if !r.Held() {
		return ""
	}
	return r.HeldBy.User
}

// shownReason puts a hold before whatever else a queued run waits for.
func (r *Run) shownReason() string {
	if r.State != spec.Queued || !r.Held() {
		return r.Reason + r.pullNote()
	}
	return fmt.Sprintf("held by %s, until `ringside update %d --release`", r.HeldBy.User, r.ID)
}

// SetSpec changes a run's spec, and remembers the one that was submitted well enough for [Run.SubmittedAs].
func (r *Run) SetSpec(s spec.Spec) {
	if r.RequestKey != nil && r.RequestDigest == "" {
		r.RequestDigest = digestOfSpec(&r.Spec)
	}
	r.Spec = s
	r.Priority = s.Priority
}

// SubmittedAs reports whether a run with a RequestKey was submitted with a spec, whatever has changed since.
func (r *Run) SubmittedAs(s *spec.Spec) bool {
	if r.RequestDigest == "" {
		return digestOfSpec(&r.Spec) == digestOfSpec(s)
	}
	return r.RequestDigest == digestOfSpec(s)
}

func digestOfSpec(s *spec.Spec) string {
	text, _ := json.Marshal(s) // our own types always encode
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}

// UpdateRun is [Tx.SaveRun] for a run whose spec or holder has changed too.
func (tx *Tx) UpdateRun(run *Run) error {
	if err := tx.db.Select("priority", "spec", "held_by", "request_digest").Updates(run).Error; err != nil {
		return err
	}
	if err := tx.db.Exec("DELETE FROM run_tags WHERE run_id = ?", run.ID).Error; err != nil {
		return err
	}
	if err := tx.addTags(run); err != nil {
		return err
	}
	return tx.SaveRun(run)
}
