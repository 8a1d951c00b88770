package server

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"ringside/scheduler"
	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
)

// OfferNodes says which nodes and GPUs a run with that choice of nodes could take whole.
func (s *Server) OfferNodes(ctx context.Context, choice spec.NodeChoice) (spec.NodeOffer, error) {
	nodes, _, err := s.NodeCache.List(ctx, s.Store)
	if err != nil {
		return spec.NodeOffer{}, fmt.Errorf("list nodes: %w", err)
	}
	return verdict.OfferNodes(nodes, choice), nil
}

// Review finds the errors for which a user's spec or suite would be refused, and runs nothing.
func (s *Server) Review(ctx context.Context, token *store.Token, text []byte) (spec.Review, error) {
	draft := spec.ReadSuiteDraft(text)
	review := spec.Review{Errors: []spec.FieldError{}, Uploads: relativePaths(draft.Documents)}
	suite, err := s.Prepare(ctx, token, draft)
	if err == nil {
		err = s.Scheduler.Vet(ctx, token.UserName, suite.Stages)
	}
	if invalid, ok := errors.AsType[spec.Invalid](err); ok {
		review.Errors = invalid
		return review, nil
	}
	if err != nil {
		return spec.Review{}, err
	}
	review.Warnings, err = store.Get(ctx, s.Store, func(r store.Reader) ([]spec.FieldError, error) { return findWarnings(r, draft.Documents) })
	return review, err
}

func relativePaths(docs []*spec.Document) []string {
	paths := []string{}
	for _, doc := range docs {
		for _, in := range doc.Spec.Inputs() {
			if in.Path.IsRelative() && !slices.Contains(paths, string(*in.Path)) {
				paths = append(paths, string(*in.Path))
			}
		}
	}
	return paths
}

// findWarnings lists what valid specs are unlikely to mean.
func findWarnings(r store.Reader, docs []*spec.Document) ([]spec.FieldError, error) {
	var warnings []spec.FieldError
	for _, doc := range docs {
		if bench := doc.Spec.Bench; bench != nil && bench.MinBytes < bench.MaxBytes && len(bench.Sizes()) == 1 {
			warnings = append(warnings, doc.Fault("bench.max_bytes", "is passed by the first step from %v, so only that size is measured; %s", bench.MinBytes, smallerSteps(bench)))
		}
		source, err := scheduler.ResumedRun(r, &doc.Spec)
		if err != nil {
			return nil, err
		}
		if source == nil || !source.State.Ended() {
			continue
		}
		files, err := r.Checkpoint(source.ID)
		if err != nil {
			return nil, err
		}
		if len(files) == 0 {
			warnings = append(warnings, doc.Fault("train.resume", "names run %d, which left no checkpoint on the server, so this run will fail; "+
				"if that one had a checkpoint_dir, give the same", source.ID))
		}
	}
	return warnings, nil
}

func smallerSteps(bench *spec.Bench) string {
	if bench.Factor == 1 {
		return fmt.Sprintf("set factor: 2, or a step_bytes below %v", bench.StepBytes)
	}
	return "raise it, or use a smaller factor"
}
