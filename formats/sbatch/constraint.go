package sbatch

import (
	"errors"
	"slices"
	"strings"
)

// Constraint is the value of --constraint: a node needs every feature of one of its choices.
type Constraint [][]string

// ParseConstraint reads features that are joined either by & or by |.
func ParseConstraint(text string) (Constraint, error) {
	if text == "" {
		return nil, nil
	}
	text = strings.ReplaceAll(text, ",", "&")
	if strings.ContainsAny(text, "[]()*!") || strings.Contains(text, "&") && strings.Contains(text, "|") {
		return nil, errors.New("is an expression that is not supported; join features either by & or by |")
	}
	var constraint Constraint
	for choice := range strings.SplitSeq(text, "|") {
		features := strings.Split(choice, "&")
		if slices.Contains(features, "") {
			return nil, errors.New("has an empty feature; join features by one & or one |")
		}
		constraint = append(constraint, features)
	}
	return constraint, nil
}

// MetBy reports whether a node meets the constraint, given which features it has.
func (c Constraint) MetBy(has func(feature string) bool) bool {
	return slices.ContainsFunc(c, func(features []string) bool {
		return !slices.ContainsFunc(features, func(feature string) bool { return !has(feature) })
	})
}
