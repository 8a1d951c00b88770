package server

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"ringside/spec"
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

// Review finds the errors in a user's spec or suite, and runs nothing.
func (s *Server) Review(ctx context.Context, user string, text []byte) (spec.Review, error) {
	review := spec.Review{Errors: []spec.FieldError{}, Uploads: []string{}}
	docs, err := spec.ParseAll(text)
	if err != nil {
		return withErrors(review, err)
	}
	var found []error
	for _, doc := range docs {
		for _, in := range doc.Spec.Inputs() {
			if !in.Path.IsRelative() {
				continue
			}
			path := string(*in.Path)
			found = append(found, doc.Errorf(in.Field, "%q is a relative path, which the server cannot read; upload it, or give an absolute path on the nodes", path))
			if !slices.Contains(review.Uploads, path) {
				review.Uploads = append(review.Uploads, path)
			}
		}
		if err := s.Secrets.Conceal(ctx, user, doc); err != nil {
			found = append(found, err)
		}
	}
	return withErrors(review, found...)
}

// withErrors adds errors to a review. It fails on one that is not about the spec.
func withErrors(review spec.Review, errs ...error) (spec.Review, error) {
	for _, err := range errs {
		invalid, ok := errors.AsType[spec.Invalid](err)
		if !ok {
			return spec.Review{}, err
		}
		review.Errors = append(review.Errors, invalid...)
	}
	return review, nil
}
