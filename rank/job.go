package rank

import (
	"encoding/json"
	"fmt"
	"os"

	"ringside/spec"
	"ringside/wire"
)

func readJob(file string) (*wire.Job, error) {
	refuse := func(format string, args ...any) error {
		return &spec.Cause{
			Code:     spec.CauseBadInput,
			Evidence: fmt.Sprintf(format, args...),
			Advice:   "A rank is started by a worker of its own release. Install ringside and ringside-cuda from one release on this node, and restart the worker.",
		}
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, refuse("cannot read the job: %v", err)
	}
	// The version is read alone, since the rest of another version's job may not parse.
	var head struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(data, &head); err == nil && (head.Version < wire.JobVersion || head.Version > wire.LatestJobVersion) {
		return nil, refuse("the worker wrote a job of version %d, and this rank program reads versions %d to %d", head.Version, wire.JobVersion, wire.LatestJobVersion)
	}
	job := new(wire.Job)
	if err := json.Unmarshal(data, job); err != nil {
		return nil, refuse("%s is not a job: %v", file, err)
	}
	s := &job.Spec
	runnable := (s.Kind == spec.KindBench && s.Bench != nil) || (s.Trains() && s.Train != nil) || (s.Kind == spec.KindDiagnose && s.Diagnose != nil)
	switch {
	case !runnable || s.Comm == nil:
		return nil, refuse("%s does not hold a complete spec of kind bench, train, parity or diagnose", file)
	case job.Rank < 0 || job.Rank >= s.Ranks():
		return nil, refuse("%s is for rank %d of a run with %d", file, job.Rank, s.Ranks())
	}
	return job, nil
}
