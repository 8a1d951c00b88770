package secrets

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"ringside/spec"
)

// ordinary matches a few characters of any kind, a short word or phrase, and a short number.
var ordinary = regexp.MustCompile(`^(.{0,5}|\pL[\p{Ll} _-]{0,11}|[0-9.]{0,12})$`)

// isOrdinary reports whether a value, such as "test" or "8080", is likely to be in a spec by chance.
// Masking it there would garble an unrelated run, and let its readers guess the value.
func isOrdinary(value string) bool { return ordinary.MatchString(value) }

// maskSpec masks the secrets in a spec. One with an ordinary value is masked only if the spec uses it, and never in the names of runs.
func maskSpec(s *spec.Spec, values map[string]string) {
	s.RewriteApart(masking(values, usedBy(s, values)), masking(values, nil))
}

// usedBy lists the secrets that a spec asks for, mentions, or spells out in a variable of the same name.
func usedBy(s *spec.Spec, values map[string]string) []string {
	used := slices.Concat(s.Secrets, s.MentionedSecrets())
	for name, value := range values {
		if s.Env[name] == value {
			used = append(used, name)
		}
	}
	return used
}

// masking returns a function that puts a mask in the place of each secret's value. It leaves an ordinary value, unless its secret is in used.
func masking(values map[string]string, used []string) func(string) string {
	// The longest value goes first, since a shorter one may be a part of it.
	longestFirst := func(a, b string) int { return cmp.Or(len(values[b])-len(values[a]), cmp.Compare(a, b)) }
	var pairs []string
	for _, name := range slices.SortedFunc(maps.Keys(values), longestFirst) {
		mask := spec.SecretMask(name)
		pairs = append(pairs, mask, mask) // a mask that is there already stays whole
		if !isOrdinary(values[name]) || slices.Contains(used, name) {
			pairs = append(pairs, values[name], mask)
		}
	}
	return strings.NewReplacer(pairs...).Replace
}
