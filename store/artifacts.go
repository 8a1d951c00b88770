package store

import (
	"errors"
	"fmt"

	"gorm.io/gorm"

	"ringside/spec"
	"ringside/wire"
)

// artifact is one version of a path, written in one attempt by one node or rank. Place is that node's or rank's number.
type artifact struct {
	RunID   int64  `gorm:"primaryKey;autoIncrement:false"`
	Name    string `gorm:"primaryKey"`
	Attempt int
	Node    string
	Ref     string
	Size    int64
	Path    string
	Place   int
	Kept    *Kept `gorm:"serializer:json"`
	// Replaced says that the attempt under way has overwritten or deleted it.
	Replaced bool
	// Snapshot says that later attempts get it, from the last snapshot of a node that did not pass on its files.
	Snapshot bool
}

// Kept describes a file that was kept from a work folder.
type Kept struct {
	wire.FileInfo
	// PerRank says that the artifact's Place numbers a rank, and not a node.
	PerRank bool `json:"per_rank,omitempty"`
}

func (a *artifact) describe() spec.Artifact {
	described := spec.Artifact{Name: a.Name, Size: a.Size, Ref: a.Ref, Node: a.Node, Attempt: a.Attempt}
	if a.Kept != nil {
		described.Executable = a.Kept.Executable
		described.Link = a.Kept.Link
	}
	return described
}

// Artifact reads one of a run's artifacts.
func (r Reader) Artifact(runID int64, name string) (*spec.Artifact, error) {
	row, err := one[artifact](r.db.Where("run_id = ? AND name = ?", runID, oneLine(name)), "artifact %.200q of run %d", name, runID)
	if err != nil {
		return nil, err
	}
	return new(row.describe()), nil
}

// Artifacts lists up to limit of a run's artifacts whose names come after the given one. It
// leaves out the versions of a path that are the same as the one with the bare name.
func (r Reader) Artifacts(runID int64, after string, limit int) ([]spec.Artifact, error) {
	const differs = `(name = path OR NOT EXISTS
		(SELECT 1 FROM artifacts AS bare WHERE bare.run_id = artifacts.run_id AND bare.name = artifacts.path AND bare.ref = artifacts.ref))`
	return describeArtifacts(r.db.Where("run_id = ? AND name > ?", runID, oneLine(after)).Where(differs).Order("name").Limit(limit))
}

func describeArtifacts(query *gorm.DB) ([]spec.Artifact, error) {
	rows, err := all[artifact](query)
	if err != nil {
		return nil, err
	}
	artifacts := make([]spec.Artifact, len(rows))
	for i := range rows {
		artifacts[i] = rows[i].describe()
	}
	return artifacts, nil
}

// SaveArtifact stores a version of the path a.Name, from a place in its attempt. kept is nil unless it is from a work folder.
//
// The bare name goes to the first place of the latest attempt that has the path. Other places
// have NODE/ before it, and earlier attempts have attempt-N/ before that.
func (tx *Tx) SaveArtifact(runID int64, a spec.Artifact, place int, kept *Kept) error {
	return tx.saveVersion(artifact{RunID: runID, Path: oneLine(a.Name), Attempt: a.Attempt, Node: a.Node, Ref: a.Ref, Size: a.Size, Place: place, Kept: kept})
}

// saveVersions stores many versions. Those of new paths, which can have the bare name, go in batches.
func (tx *Tx) saveVersions(runID int64, rows []artifact) error {
	existing, err := all[artifact](tx.db.Select("name", "path").Where("run_id = ?", runID))
	if err != nil {
		return err
	}
	taken := map[string]bool{}
	for _, row := range existing {
		taken[row.Name] = true
		taken[row.Path] = true
	}
	var bare, others []artifact
	for _, row := range rows {
		if taken[row.Path] {
			others = append(others, row)
			continue
		}
		taken[row.Path] = true
		row.Name = row.Path
		bare = append(bare, row)
	}
	if err := insert(tx, bare); err != nil {
		return err
	}
	for _, row := range others {
		if err := tx.saveVersion(row); err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) saveVersion(row artifact) error {
	// An upload may be repeated.
	repeated := tx.versions(&row).Where("attempt = ? AND place = ? AND node = ? AND snapshot = ?", row.Attempt, row.Place, row.Node, row.Snapshot)
	if err := repeated.Delete(&artifact{}).Error; err != nil {
		return err
	}
	bare, err := one[artifact](tx.versions(&row).Order(versionOrder), "a version")
	if errors.Is(err, ErrNotFound) {
		return tx.addArtifact(row, row.Path)
	}
	if err != nil {
		return err
	}
	// This is the usual case in a large run, and it changes no other version's name.
	if bare.Attempt == row.Attempt && bare.Place < row.Place {
		return tx.addArtifact(row, row.nameAmong(bare.Attempt, false))
	}
	if err := tx.addArtifact(row, row.nameAmong(row.Attempt+1, false)); err != nil {
		return err
	}
	return tx.renameVersions(&row)
}

const versionOrder = "attempt DESC, place, snapshot, name"

// versions selects the artifacts that have a's path, and come from the same kind of folder.
func (r Reader) versions(a *artifact) *gorm.DB {
	return r.db.Model(&artifact{}).Where("run_id = ? AND path = ? AND (kept IS NULL) = ?", a.RunID, a.Path, a.Kept == nil)
}

// nameAmong is the name that a version should have. latest is the last attempt that has the path,
// and first says that this is the first version within its own attempt.
func (a *artifact) nameAmong(latest int, first bool) string {
	name := a.Path
	switch {
	case first:
	case a.Kept != nil && a.Kept.PerRank:
		name = fmt.Sprintf("rank-%d/%s", a.Place, name)
	default:
		name = a.Node + "/" + name
	}
	if a.Attempt < latest {
		name = fmt.Sprintf("attempt-%d/%s", a.Attempt, name)
	}
	return name
}

// renameVersions gives each version of a path the name that it should now have.
func (tx *Tx) renameVersions(of *artifact) error {
	rows, err := all[artifact](tx.versions(of).Order(versionOrder))
	if err != nil {
		return err
	}
	var renamed []artifact
	for i, row := range rows {
		name := row.nameAmong(rows[0].Attempt, i == 0 || rows[i-1].Attempt != row.Attempt)
		if name == row.Name {
			continue
		}
		if err := tx.db.Where("run_id = ? AND name = ?", row.RunID, row.Name).Delete(&artifact{}).Error; err != nil {
			return err
		}
		row.Name = name
		renamed = append(renamed, row)
	}
	for _, row := range renamed {
		if err := tx.addArtifact(row, row.Name); err != nil {
			return err
		}
	}
	return nil
}

// addArtifact appends ~2, ~3 and so on if the name is taken, as when the run wrote its own file node-2/out.
func (tx *Tx) addArtifact(row artifact, name string) error {
	row.Name = name
	for n := 2; ; n++ {
		taken, err := exists(tx.db.Model(&artifact{}).Where("run_id = ? AND name = ?", row.RunID, row.Name))
		if err != nil {
			return err
		}
		if !taken {
			return tx.db.Create(&row).Error
		}
		row.Name = fmt.Sprintf("%s~%d", name, n)
	}
}
