package placement

import (
	"ringside/spec"
	"ringside/wire"
)

// neededRevision is the oldest revision of the worker protocol that does not misread a spec.
func neededRevision(s *spec.Spec) int {
	if s.TensorParallel() {
		return wire.RevisionTensorParallel
	}
	if s.Slurm != nil || s.SubmitEnv != "" {
		return wire.RevisionSlurm
	}
	if s.Shell != nil {
		return wire.RevisionStreams
	}
	return 0
}
