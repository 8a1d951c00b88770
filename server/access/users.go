package access

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"ringside/spec"
	"ringside/store"
)

// CleanName is a user's or a token's name without the blanks that a paste leaves around it.
// It reports false if nothing is left, or if the rest is not printable text.
func CleanName(text string) (string, bool) {
	name := strings.TrimFunc(text, isBlank)
	return name, name != "" && utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

// isBlank includes the characters that have no width, such as a byte order mark.
func isBlank(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

func cleanIdentity(who spec.Identity) (spec.Identity, error) {
	name, ok := CleanName(who.Name)
	if !ok {
		return who, spec.InvalidField("name", "%q is blank or not printable; name the token after its user or its purpose", who.Name)
	}
	user, ok := CleanName(who.User)
	if !ok && user != "" {
		return who, spec.InvalidField("user", "%q is not printable", who.User)
	}
	return spec.Identity{Name: name, Role: who.Role, User: user}, nil
}

// sharedUserWarning says so if a token that is about to be made acts as a user who exists.
// It is silent if that user was named on purpose, unless a lesser token would act as an admin.
func sharedUserWarning(r store.Reader, token *store.Token, userWasNamed bool) (string, error) {
	if token.Role == spec.RoleWorker {
		return "", nil
	}
	roles, err := r.RolesOf(token.UserName)
	if err != nil {
		return "", err
	}
	owns, err := r.OwnsAnything(token.UserName)
	if err != nil {
		return "", err
	}
	var who string
	switch {
	case slices.Contains(roles, spec.RoleAdmin) && token.Role != spec.RoleAdmin:
		who = "who is an admin"
	case userWasNamed:
		return "", nil
	case len(roles) > 0:
		who = "who already has a token"
	case owns:
		who = "who has runs or secrets from an earlier token"
	default:
		return "", nil
	}
	reach := "change that user's runs and use their secrets"
	if token.Role == spec.RoleViewer {
		reach = "download that user's uploads"
	}
	return fmt.Sprintf("This token acts as the user %q, %s. It can %s. If it is for someone else, revoke it and choose another user.", token.UserName, who, reach), nil
}

// hasMemberOrAdmin reports whether a user has a token that may submit runs and change settings.
func hasMemberOrAdmin(tokens []store.Token, user string) bool {
	return slices.ContainsFunc(tokens, func(t store.Token) bool {
		return t.UserName == user && (t.Role == spec.RoleAdmin || t.Role == spec.RoleMember)
	})
}

// QuotaWarning says so if a user's quota limits nobody, as when the name is misspelt. It may still be set ahead of the user's token.
func QuotaWarning(tokens []store.Token, user string) string {
	if hasMemberOrAdmin(tokens, user) {
		return ""
	}
	return fmt.Sprintf("No member's or admin's token has the user %q, so this quota applies to nobody yet.", user)
}

// LimitWarning is [QuotaWarning] for a user's own limit, which does not bind an admin.
func LimitWarning(tokens []store.Token, user string) string {
	isMember := func(t store.Token) bool { return strings.TrimSpace(t.UserName) == user && t.Role == spec.RoleMember }
	if slices.ContainsFunc(tokens, isMember) {
		return ""
	}
	return fmt.Sprintf("No member's token has the user %q, so this limit applies to nobody yet.", user)
}
