package store

import (
	"strings"

	"ringside/spec"
)

// A name belongs to the script. The probe has it only until the script reports a series of that name, for any rank
// and in any attempt. Then all the probe's points, old and new, go by that name behind [spec.ProbePrefix].

// ExtendProbeMetrics is [Tx.ExtendCurves] for what the probe measured, in one process. It renumbers the steps.
func (tx *Tx) ExtendProbeMetrics(runID int64, attempt int, counter int64, list []spec.Series) error {
	var named []spec.Series
	for _, s := range list {
		if strings.HasPrefix(s.Name, spec.ProbePrefix) { // The probe has no such series, and two of them could meet under one name.
			continue
		}
		name, err := tx.nameForProbe(runID, oneLine(s.Name))
		if err != nil {
			return err
		}
		named = append(named, spec.Series{Name: name, Points: s.Points})
	}
	return tx.extendRenumbered(runID, stepCounter{attempt, counter}, named)
}

// nameForProbe puts the prefix before a name for as long as the script has a series of that name.
func (tx *Tx) nameForProbe(runID int64, name string) (string, error) {
	for {
		taken, err := exists(tx.db.Table("series").Where("run_id = ? AND name = ? AND NOT probe", runID, name))
		if err != nil || !taken {
			return name, err
		}
		name = spec.ProbePrefix + name
	}
}

func stripProbePrefixes(name string) string {
	for strings.HasPrefix(name, spec.ProbePrefix) {
		name = name[len(spec.ProbePrefix):]
	}
	return name
}

// displaceProbeSeries frees a name for the script.
func (tx *Tx) displaceProbeSeries(runID int64, name string) error {
	const condition = "run_id = ? AND rank = ? AND name = ? AND probe"
	inUse, err := exists(tx.db.Table("series").Where(condition, runID, WholeRun, name))
	if err != nil || !inUse {
		return err
	}
	newName, err := tx.nameForProbe(runID, spec.ProbePrefix+name)
	if err != nil {
		return err
	}
	return tx.db.Exec("UPDATE series SET name = ? WHERE "+condition, newName, runID, WholeRun, name).Error
}
