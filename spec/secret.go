package spec

import (
	"maps"
	"regexp"
	"slices"
	"time"
)

// Secret describes a stored secret. Its value is never served.
type Secret struct {
	Name      string    `json:"name"`
	UpdatedAt time.Time `json:"updated_at"`
}

// SecretList is the caller's secrets, by name.
type SecretList struct {
	Secrets []Secret `json:"secrets"`
}

// SecretValue is the body that sets a secret.
type SecretValue struct {
	Value string `json:"value" minLength:"4" maxLength:"32768" doc:"A shorter one could not be masked without garbling logs."`
}

var secretName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// SecretNameRule describes what [ValidSecretName] accepts.
const SecretNameRule = "letters, digits and underscores, as in HF_TOKEN"

// ValidSecretName reports whether name can be a secret's, and so a variable's.
func ValidSecretName(name string) bool { return len(name) <= 100 && secretName.MatchString(name) }

// SecretMask is what stands for a secret's value in specs, environments and logs.
// In a spec's env, command and wrapper, ranks get the value in its place.
func SecretMask(name string) string { return "[secret:" + name + "]" }

var secretMask = regexp.MustCompile(`\[secret:([A-Za-z_][A-Za-z0-9_]*)\]`)

// MentionedSecrets lists the names in the spec's masks.
func (s *Spec) MentionedSecrets() (names []string) {
	for _, text := range slices.Concat(slices.Collect(maps.Values(s.Env)), s.Command.Args, s.Wrapper, []string{s.Command.Script}) {
		for _, match := range secretMask.FindAllStringSubmatch(text, -1) {
			names = append(names, match[1])
		}
	}
	return names
}

// Rewrite passes each text that may hold a secret through change. It alters no map or list that the spec shares.
func (s *Spec) Rewrite(change func(string) string) {
	titled := s.Name == s.Command.title()
	s.Env = maps.Clone(s.Env)
	s.Command.Args = slices.Clone(s.Command.Args)
	s.Wrapper = slices.Clone(s.Wrapper)
	for name, value := range s.Env {
		s.Env[name] = change(value)
	}
	for _, words := range [][]string{s.Command.Args, s.Wrapper} {
		for i := range words {
			words[i] = change(words[i])
		}
	}
	s.Command.Script = change(s.Command.Script)
	s.Name = change(s.Name)
	if titled { // a title may end in the middle of a secret
		s.Name = s.Command.title()
	}
}
