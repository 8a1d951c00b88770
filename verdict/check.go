package verdict

import "ringside/spec"

// FailedCheck is the cause that the first failed check gives a run, or nil if all passed.
func FailedCheck(checks []spec.Check) *spec.Cause {
	for _, check := range checks {
		if !check.Passed {
			return &spec.Cause{
				Code:     spec.CauseCheckFailed,
				Evidence: check.Name + ": " + check.Detail,
				Advice:   "The ranks finished, but their results fall short. See the run's checks.",
			}
		}
	}
	return nil
}
