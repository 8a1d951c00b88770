package store

import (
	"database/sql"
	"slices"

	"gorm.io/gorm"

	"ringside/spec"
)

// Run is a submitted spec and where it stands.
type Run struct {
	ID         int64
	Name       string
	Kind       spec.Kind
	UserName   string
	Priority   int
	State      spec.State
	Reason     string
	Attempt    int
	Device     spec.DeviceKind
	RequestKey *string // the Idempotency-Key that it was submitted with
	CreatedAt  Time    `gorm:"autoCreateTime:false"`
	StartedAt  *Time
	EndedAt    *Time
	Cause      *spec.Cause      `gorm:"serializer:json"`
	Checks     []spec.Check     `gorm:"serializer:json"`
	Warnings   []spec.Cause     `gorm:"serializer:json"`
	Retry      Retry            `gorm:"serializer:json"`
	Suspects   *spec.Suspects   `gorm:"serializer:json"`
	Diagnosis  *spec.Diagnosis  `gorm:"serializer:json"`
	Fabric     *spec.Fabric     `gorm:"serializer:json"`
	Goodput    *spec.Goodput    `gorm:"serializer:json"` // as of the last attempt that ended
	HeldFiles  []spec.HeldFiles `gorm:"serializer:json"`
	RunDir     string
	Images     []spec.RunImage `gorm:"serializer:json"`
	HeldBy     *Holder         `gorm:"serializer:json"` // nil unless it is held
	GroupID    *int64
	StageID    *int64            // nil unless it is in a group or has after
	Parameters map[string]string `gorm:"serializer:json"`
	Gated      bool              // see [Stage]
	Awaited    bool              // whether another run's after names it by its id
	// RequestDigest is that of the spec as it was submitted, once [Run.SetSpec] has changed it.
	RequestDigest string
	Imported      bool
	Spec          spec.Spec `gorm:"serializer:json"`
}

var (
	// placedStates are those of a run whose current attempt has not ended.
	placedStates     = []spec.State{spec.Starting, spec.Running, spec.Stopping}
	unfinishedStates = []spec.State{spec.Queued, spec.Starting, spec.Running, spec.Stopping}
)

// Summary is the run as lists show it, without its ranks.
func (r *Run) Summary() spec.Run {
	return spec.Run{
		ID: FormatID(r.ID), Name: r.Name, Kind: r.Kind, State: r.State, Reason: r.shownReason(), User: r.UserName,
		Attempt: r.Attempt, Device: r.Device, Spec: r.Spec, WorldSize: r.Spec.Ranks(), Checks: orEmpty(r.Checks), Cause: r.Cause.WithOrigin(),
		Warnings: spec.WithOrigins(r.Warnings), Imported: r.Imported, Suspects: r.Suspects, Fabric: r.Fabric, Goodput: r.Goodput, RunDir: r.RunDir,
		Group: formatOptionalID(r.GroupID), Parameters: r.Parameters, Held: r.Held(), HeldBy: r.holder(), Images: r.shownImages(),
		CreatedAt: r.CreatedAt.Time(), StartedAt: optionalTime(r.StartedAt), EndedAt: optionalTime(r.EndedAt),
	}
}

// HangWarning is a copy of the run's standing warning of a hang or a mismatch, or nil. There is at most one, and it is of the current attempt.
func (r *Run) HangWarning() *spec.Cause {
	i := slices.IndexFunc(r.Warnings, func(w spec.Cause) bool { return w.Hangs() })
	if i < 0 {
		return nil
	}
	return new(r.Warnings[i])
}

// runs selects those that have not been deleted.
func (r Reader) runs() *gorm.DB { return r.db.Model(&Run{}).Where("NOT deleted") }

// Run reads one run.
func (r Reader) Run(id int64) (*Run, error) {
	return one[Run](r.runs().Where("id = ?", id), "run %d", id)
}

// RunByRequestKey finds the run that a user submitted with an idempotency key.
func (r Reader) RunByRequestKey(user, key string) (*Run, error) {
	return one[Run](r.db.Where("user_name = ? AND request_key = ?", user, key), "a run with that key")
}

// Describe is the run as the API shows it, with its ranks and its cursor.
func (r Reader) Describe(run *Run) (spec.Run, error) {
	described, err := r.withRanks(run)
	if err != nil {
		return described, err
	}
	cursor, err := r.Cursor(run.ID)
	described.Cursor = FormatID(cursor)
	return described, err
}

// ownFields is the run as the API shows it, less its ranks, attempts and cursor.
func (r *Run) ownFields() spec.Run {
	described := r.Summary()
	described.Diagnosis = r.Diagnosis
	described.HeldFiles = r.HeldFiles
	return described
}

func (r *Run) hasAttempts() bool { return r.Attempt > 0 && !r.Imported }

func (r Reader) withRanks(run *Run) (spec.Run, error) {
	described := run.ownFields()
	described.Ranks = []spec.Rank{}
	described.Attempts = []spec.Attempt{}
	if !run.hasAttempts() {
		return described, nil
	}
	attempts, err := all[Attempt](r.db.Omit("layout").Where("run_id = ?", run.ID).Order("number"))
	if err != nil {
		return described, err
	}
	for _, a := range attempts {
		described.Attempts = append(described.Attempts, a.describe())
	}
	described.Ranks, err = r.ranks.get(r, attempts[len(attempts)-1].ID, run.Spec.Processes())
	return described, err
}

// RunFilter selects runs. Zero fields select all.
type RunFilter struct {
	States []spec.State
	Tags   []string // a run must have them all
	Before int64    // only ids below this
	Limit  int
	Search RunSearch
	// Ungated leaves out the runs that their stages keep from the scheduler.
	Ungated bool
	// NoImports leaves out the runs that were imported from saved logs.
	NoImports  bool
	EndedAfter Time
}

// Runs lists runs, newest first among those that sort alike.
func (r Reader) Runs(f RunFilter) ([]Run, error) { return all[Run](r.filtered(f).Order("id DESC")) }

func (r Reader) filtered(f RunFilter) *gorm.DB {
	query := f.Search.apply(r.runs())
	if len(f.States) > 0 {
		query = query.Where("state IN ?", f.States)
	}
	if f.Ungated {
		query = query.Where("NOT gated")
	}
	if f.NoImports {
		query = query.Where("NOT imported")
	}
	if f.EndedAfter != 0 {
		query = query.Where("ended_at > ?", f.EndedAfter)
	}
	for _, tag := range f.Tags {
		query = query.Where("id IN (SELECT run_id FROM run_tags WHERE tag = ?)", oneLine(tag))
	}
	if f.Before > 0 {
		query = query.Where("id < ?", f.Before)
	}
	if f.Limit > 0 {
		query = query.Limit(f.Limit)
	}
	return query
}

// UnfinishedSpecs lists the ID and Spec of each unfinished run of a kind.
func (r Reader) UnfinishedSpecs(kind spec.Kind) ([]Run, error) {
	return all[Run](r.db.Select("id", "spec").Where("kind = ? AND state IN ?", kind, unfinishedStates))
}

// RunsEndedBefore lists up to limit runs that ended before a time, as did any group of theirs, and that hold nothing on any node.
func (r Reader) RunsEndedBefore(before Time, limit int) (ids []int64, err error) {
	const claimants = "SELECT run_id FROM attempts WHERE id IN (SELECT attempt_id FROM shares WHERE " + holdsResources + ")"
	query := r.runs().Where("ended_at < ? AND id NOT IN (SELECT run_id FROM slots) AND id NOT IN ("+claimants+")", before)
	query = query.Where("NOT EXISTS (SELECT 1 FROM run_groups g WHERE g.id = runs.group_id AND (g.ended_at IS NULL OR g.ended_at >= ?))", before)
	err = query.Limit(limit).Pluck("id", &ids).Error
	return ids, err
}

// RunsNumbered lists those of the runs that exist.
func (r Reader) RunsNumbered(ids []int64) (runs []Run, err error) {
	for batch := range slices.Chunk(ids, batchRows) {
		found, err := all[Run](r.runs().Where("id IN ?", batch))
		if err != nil {
			return nil, err
		}
		runs = append(runs, found...)
	}
	return runs, nil
}

// AddRun stores a new run, sets its ID and opens its stream.
func (tx *Tx) AddRun(run *Run) error {
	run.CreatedAt = tx.Now
	run.Name = oneLine(run.Name)
	run.Reason = oneLine(run.Reason)
	if err := tx.db.Create(run).Error; err != nil {
		return err
	}
	tx.about("/runs/" + FormatID(run.ID))
	if err := tx.db.Exec("INSERT INTO counters (stream, seq) VALUES (?, 0)", run.ID).Error; err != nil {
		return err
	}
	if err := tx.addTags(run); err != nil {
		return err
	}
	if err := tx.addInputs(run); err != nil {
		return err
	}
	return tx.publishRun(run)
}

// HasWarningLike reports whether the run has a warning of the same code.
func (r *Run) HasWarningLike(warning spec.Cause) bool {
	return slices.ContainsFunc(r.Warnings, func(w spec.Cause) bool { return w.Code == warning.Code })
}

// SaveRun stores a change to a run, and tells its stream and the cluster's.
func (tx *Tx) SaveRun(run *Run) error {
	run.Reason = oneLine(run.Reason)
	err := tx.db.Select("state", "reason", "attempt", "device", "started_at", "ended_at", "cause", "checks", "warnings", "retry", "suspects", "diagnosis", "fabric", "goodput", "held_files", "run_dir", "images", "gated").Updates(run).Error
	if err != nil {
		return err
	}
	return tx.publishRun(run)
}

func (tx *Tx) publishRun(run *Run) error {
	tx.Wake(QueueTopic)
	if err := tx.publishChange(run); err != nil {
		return err
	}
	return tx.publish(ClusterStream, spec.FrameRun, run.ID, run.Summary())
}

// CountRuns has the number of runs in each state.
func (r Reader) CountRuns() (map[spec.State]int, error) {
	rows, err := all[struct {
		State spec.State
		Runs  int
	}](r.db.Table("runs").Where("NOT deleted").Select("state, COUNT(*) AS runs").Group("state"))
	counts := map[spec.State]int{}
	for _, row := range rows {
		counts[row.State] = row.Runs
	}
	return counts, err
}

// QueuedSince is when the run that has waited longest was last queued, or no longer had to wait for other runs.
// It leaves out held runs, and is nil if no other is queued.
func (r Reader) QueuedSince() (*Time, error) {
	var earliest *Time
	var queuedAt Time
	var text sql.RawBytes
	query := r.db.Raw(`SELECT COALESCE((SELECT MAX(ended_at) FROM attempts WHERE run_id = runs.id), created_at),
		CASE WHEN stage_id IS NOT NULL THEN retry END FROM runs WHERE state = ? AND held_by IS NULL AND NOT gated`, spec.Queued)
	err := each(query, []any{&queuedAt, &text}, func() error {
		var retry Retry
		if err := decode(text, &retry); err != nil {
			return err
		}
		if since := max(queuedAt, retry.EligibleAt); earliest == nil || since < *earliest {
			earliest = new(since)
		}
		return nil
	})
	return earliest, err
}
