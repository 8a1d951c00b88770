package scheduler

import (
	"ringside/spec"
	"ringside/store"
)

// Capped is the spec that a user's run gets under their limit. A request over it is a [spec.Invalid].
func Capped(r store.Reader, user string, doc *spec.Document) (spec.Spec, error) {
	if doc.ByAdmin {
		return doc.Spec, nil
	}
	limit, err := r.LimitOf(user)
	if err != nil {
		return spec.Spec{}, err
	}
	return doc.Capped(limit)
}
