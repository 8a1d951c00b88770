package lifecycle

import (
	"slices"

	"ringside/spec"
	"ringside/verdict"
)

// warn adds the warnings whose codes are new to the run. A value that is not finite fails the attempt if its spec says so.
func (w *attemptWrite) warn(warnings ...spec.Cause) error {
	for _, warning := range warnings {
		if err := w.warnOnce(warning); err != nil {
			return err
		}
	}
	return nil
}

func (w *attemptWrite) warnOnce(warning spec.Cause) error {
	warning.Attempt = w.attempt.Number
	verdict.Attribute(&warning, &w.run.Spec)
	if warning.Nonfinite() && w.run.Spec.OnNonfinite == spec.NonfiniteFail {
		if w.attempt.Fault != nil && verdict.Revise(w.attempt.Fault, warning, &w.run.Spec) {
			return w.tx.SaveAttempt(w.attempt)
		}
		return w.fail(warning)
	}
	if i := slices.IndexFunc(w.run.Warnings, hasCode(warning.Code)); i >= 0 {
		if !verdict.Revise(&w.run.Warnings[i], warning, &w.run.Spec) {
			return nil
		}
		if err := w.leaveNameToProbe(&w.run.Warnings[i]); err != nil {
			return err
		}
		verdict.ClearEchoes(w.run.Warnings)
		return w.tx.SaveRun(w.run)
	}
	if err := w.leaveNameToProbe(&warning); err != nil {
		return err
	}
	w.run.Warnings = append(w.run.Warnings, warning)
	verdict.ClearEchoes(w.run.Warnings)
	if err := w.tx.SaveRun(w.run); err != nil {
		return err
	}
	if !warning.Nonfinite() {
		return w.announceStraggler(&warning)
	}
	return w.announceNonfinite(&w.run.Warnings[len(w.run.Warnings)-1])
}

func hasCode(code string) func(spec.Cause) bool {
	return func(cause spec.Cause) bool { return cause.Code == code }
}
