package store

import (
	"fmt"

	"ringside/spec"
)

// Group is a submitted suite or matrix, and where it stands.
type Group struct {
	ID       int64
	Name     string
	UserName string
	State    spec.State // queued, running, or its verdict
	InOrder  bool
	Size     int
	// These count the runs that have ended.
	Succeeded, Failed, Cancelled int
	// Culprit names the first run that failed, or else the first that was cancelled, as in "run 7 (prepare) failed".
	Culprit      string
	CancelReason string  // empty unless it was cancelled as a whole
	RequestKey   *string // the Idempotency-Key that it was submitted with
	Digest       string  // of the specs as they were submitted
	CreatedAt    Time    `gorm:"autoCreateTime:false"`
	StartedAt    *Time
	EndedAt      *Time
}

// TableName implements gorm's Tabler.
func (Group) TableName() string { return "run_groups" }

// Unfinished is how many of its runs have not ended.
func (g *Group) Unfinished() int { return g.Size - g.Succeeded - g.Failed - g.Cancelled }

// GroupTopic is woken when a group ends.
func GroupTopic(id int64) Topic { return Topic("group/" + FormatID(id)) }

// ParseGroupID reads a group's id. Text that is no id names no group.
func ParseGroupID(text string) (int64, error) {
	id, err := ParseRunID(text)
	if err != nil {
		return 0, fmt.Errorf("group %.40q %w", text, ErrNotFound)
	}
	return id, nil
}

// Group reads one group.
func (r Reader) Group(id int64) (*Group, error) {
	return one[Group](r.db.Where("id = ?", id), "group %d", id)
}

// GroupByRequestKey finds the group that a user submitted with an idempotency key.
func (r Reader) GroupByRequestKey(user, key string) (*Group, error) {
	return one[Group](r.db.Where("user_name = ? AND request_key = ?", user, key), "a group with that key")
}

// GroupFilter selects groups. Zero fields select all.
type GroupFilter struct {
	User   string
	Before int64 // only ids below this
	Limit  int
}

// Groups lists groups, newest first.
func (r Reader) Groups(f GroupFilter) ([]Group, error) {
	query := r.db.Order("id DESC")
	if f.User != "" {
		query = query.Where("user_name = ?", oneLine(f.User))
	}
	if f.Before > 0 {
		query = query.Where("id < ?", f.Before)
	}
	if f.Limit > 0 {
		query = query.Limit(f.Limit)
	}
	return all[Group](query)
}

// GroupWithRuns is a group as the API shows it, with its runs in the order of its file.
func (r Reader) GroupWithRuns(id int64) (spec.Group, error) {
	group, err := r.Group(id)
	if err != nil {
		return spec.Group{}, err
	}
	described, err := r.DescribeGroup(group)
	if err != nil {
		return spec.Group{}, err
	}
	described.Runs, err = summarise(r.runs().Where("group_id = ?", id).Order("id"), group.Size)
	return described, err
}

// DescribeGroups gives groups as the API shows them, without their runs.
func (r Reader) DescribeGroups(groups ...Group) ([]spec.Group, error) {
	// The query goes by state, since a cluster has fewer placed runs than a group may have runs.
	placed := map[int64]int{}
	var id *int64
	var count int
	query := r.db.Raw("SELECT group_id, COUNT(*) FROM runs WHERE state IN ? GROUP BY group_id", placedStates)
	err := each(query, []any{&id, &count}, func() error {
		if id != nil {
			placed[*id] = count
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	described := make([]spec.Group, len(groups))
	for i := range groups {
		described[i] = groups[i].Describe(placed[groups[i].ID])
	}
	return described, nil
}

// DescribeGroup is DescribeGroups for one.
func (r Reader) DescribeGroup(g *Group) (spec.Group, error) {
	if g.State.Ended() {
		return g.Describe(0), nil
	}
	described, err := r.DescribeGroups(*g)
	if err != nil {
		return spec.Group{}, err
	}
	return described[0], nil
}

// Describe is the group as the API shows it, given how many of its runs are placed.
func (g *Group) Describe(placed int) spec.Group {
	described := spec.Group{
		ID: FormatID(g.ID), Name: g.Name, User: g.UserName, State: g.State, Size: g.Size, InOrder: g.InOrder,
		Counts:    spec.GroupCounts{Queued: g.Unfinished() - placed, Running: placed, Succeeded: g.Succeeded, Failed: g.Failed, Cancelled: g.Cancelled},
		CreatedAt: g.CreatedAt.Time(), StartedAt: optionalTime(g.StartedAt), EndedAt: optionalTime(g.EndedAt),
	}
	described.Reason = fmt.Sprintf("%d of %s succeeded", g.Succeeded, spec.Count(g.Size, "run"))
	if !g.State.Ended() {
		described.Reason += " so far"
	}
	switch {
	case g.CancelReason != "" && g.State != spec.Succeeded:
		described.Reason = g.CancelReason + "; " + described.Reason
	case g.Culprit != "":
		described.Reason += "; " + g.Culprit
	}
	if g.CancelReason != "" && !g.State.Ended() {
		described.State = spec.Stopping
	}
	return described
}

// AddGroup stores a new group, and sets its ID.
func (tx *Tx) AddGroup(g *Group) error {
	g.CreatedAt = tx.Now
	g.Name = oneLine(g.Name)
	if err := tx.db.Create(g).Error; err != nil {
		return err
	}
	tx.about("/groups/" + FormatID(g.ID))
	return nil
}

// SaveGroup stores a change to a group. It makes no frame.
func (tx *Tx) SaveGroup(g *Group) error {
	if g.State.Ended() {
		tx.Wake(GroupTopic(g.ID))
	}
	return tx.db.Exec("UPDATE run_groups SET state = ?, succeeded = ?, failed = ?, cancelled = ?, culprit = ?, cancel_reason = ?, ended_at = ? WHERE id = ?",
		g.State, g.Succeeded, g.Failed, g.Cancelled, oneLine(g.Culprit), oneLine(g.CancelReason), g.EndedAt, g.ID).Error
}

// StartGroup marks a queued group as running.
func (tx *Tx) StartGroup(id int64) error {
	return tx.db.Exec("UPDATE run_groups SET state = ?, started_at = ? WHERE id = ? AND state = ?", spec.Running, tx.Now, id, spec.Queued).Error
}

// PublishGroup tells the cluster's stream of a group. The frame stands for those that its gated runs do not get.
func (tx *Tx) PublishGroup(g *Group) error {
	described, err := tx.DescribeGroup(g)
	if err != nil {
		return err
	}
	return tx.publish(ClusterStream, spec.FrameGroup, 0, described)
}

// deleteGroupIfEmpty is for a group of which a run has just been deleted.
func (tx *Tx) deleteGroupIfEmpty(id int64) error {
	hasRuns, err := exists(tx.runs().Where("group_id = ?", id))
	if err != nil || hasRuns {
		return err
	}
	return tx.db.Exec("DELETE FROM run_groups WHERE id = ? AND ended_at IS NOT NULL", id).Error
}
