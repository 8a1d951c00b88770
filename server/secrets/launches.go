package secrets

import (
	"slices"

	"ringside/wire"
)

// launchName binds a launch to its attempt. No secret can have such a name.
func launchName(attemptID string) string { return "srun/" + attemptID }

// SealLaunch encrypts the command and the environment of a batch job's step.
func (v *Vault) SealLaunch(user, attemptID string, launch []byte) []byte {
	return v.Seal(user, launchName(attemptID), launch)
}

// revealLaunches opens the launches of the steps that an allocation has yet to start. Its worker fails the tasks of one that stays sealed.
func (v *Vault) revealLaunches(allocation *wire.Allocation) {
	if allocation.Job == nil {
		return
	}
	job := *allocation.Job
	job.Steps = slices.Clone(job.Steps)
	for i, step := range job.Steps {
		job.Steps[i].Launch, _ = v.Unseal(allocation.User, launchName(allocation.AttemptID), step.Sealed)
	}
	allocation.Job = &job
}
