package server

import (
	"context"

	"ringside/spec"
	"ringside/store"
)

// ForbiddenError is the fault of a spec that is sound, but that only an admin may submit.
type ForbiddenError struct{ spec.Invalid }

func (e ForbiddenError) Error() string { return e.Invalid[0].Field + " " + e.Invalid[0].Message }

func (e ForbiddenError) Unwrap() error { return e.Invalid }

// Prepare makes a user's draft ready for the scheduler: it hides their secrets, and resolves the names in after.
// If it finds a fault it adds those that the scheduler would find, so that its [spec.Invalid] has them all.
func (s *Server) Prepare(ctx context.Context, token *store.Token, draft spec.Draft) (*spec.Suite, error) {
	faults := draft.Faults
	var forbidden spec.Invalid
	uploads := uploadChecker{store: s.Store, formats: map[spec.Path]uploadFormat{}, configs: map[spec.Path]*spec.ModelConfig{}}
	for _, doc := range draft.Documents {
		doc.ByAdmin = token.Role == spec.RoleAdmin
		forbidden = append(forbidden, checkRights(doc)...)
		if err := faults.Gather(s.Secrets.Conceal(ctx, token.UserName, doc)); err != nil {
			return nil, err
		}
		if err := faults.Gather(uploads.check(ctx, doc)); err != nil {
			return nil, err
		}
	}
	suite, suiteErr := spec.DraftSuite(draft.Documents)
	if err := faults.Gather(suiteErr); err != nil {
		return nil, err
	}
	if len(faults)+len(forbidden) == 0 {
		return suite, nil
	}

	if err := faults.Gather(s.Scheduler.Vet(ctx, token.UserName, suite.Stages)); err != nil {
		return nil, err
	}
	if len(faults) == 0 {
		return nil, ForbiddenError{forbidden}
	}
	faults = append(faults, forbidden...)
	return nil, faults.ByLine()
}

// checkRights refuses what only an admin may ask for.
func checkRights(doc *spec.Document) spec.Invalid {
	switch {
	case doc.ByAdmin || !doc.Spec.Drains():
		return nil
	case doc.Spec.Diagnose.Drain:
		return spec.Invalid{doc.Fault("diagnose.drain", "is not allowed, since only an admin may drain nodes; remove it")}
	default:
		return spec.Invalid{doc.Fault("diagnose", "is not allowed beside preflight, since only an admin may tune a preflight check; remove it")}
	}
}
