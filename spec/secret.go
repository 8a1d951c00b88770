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
	Warning   string    `json:"warning,omitempty" doc:"Only in the answer that stores it: where its value will not be masked."`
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

// MentionedSecrets lists the names in the spec's masks, and its image_login.
func (s *Spec) MentionedSecrets() (names []string) {
	if s.ImageLogin != "" {
		names = append(names, s.ImageLogin)
	}
	texts := slices.Concat(slices.Collect(maps.Values(s.Env)), s.Command.Args, s.Wrapper, []string{s.Command.Script})
	if s.Slurm != nil {
		texts = append(texts, s.Slurm.Args...)
	}
	for _, text := range texts {
		for _, match := range secretMask.FindAllStringSubmatch(text, -1) {
			names = append(names, match[1])
		}
	}
	return names
}

// Rewrite passes each text that may hold a secret through change. It alters no map or list that the spec shares.
func (s *Spec) Rewrite(change func(string) string) { s.RewriteApart(change, change) }

// RewriteApart is [Spec.Rewrite], but the names of runs, in name and after, pass through changeName.
func (s *Spec) RewriteApart(change, changeName func(string) string) {
	titled := s.Name == s.Command.title()
	s.Env = maps.Clone(s.Env)
	for name, value := range s.Env {
		s.Env[name] = change(value)
	}
	s.Matrix = maps.Clone(s.Matrix)
	for name, values := range s.Matrix {
		s.Matrix[name] = rewritten(values, change)
	}
	if s.Slurm != nil {
		s.Slurm = new(*s.Slurm)
		s.Slurm.Args = rewritten(s.Slurm.Args, change)
	}
	s.After = rewritten(s.After, changeName)
	s.Wrapper = rewritten(s.Wrapper, change)
	s.Command.Args = rewritten(s.Command.Args, change)
	s.Command.Script = change(s.Command.Script)
	s.Tags = uniqueTags(rewritten(s.Tags, change))
	s.Notes = change(s.Notes)
	s.Name = changeName(s.Name)
	if titled { // a title may end in the middle of a secret
		s.Name = s.Command.title()
	}
}

// Rewrite is [Spec.Rewrite] for an update.
func (u *RunUpdate) Rewrite(change func(string) string) {
	u.Tags = rewritten(u.Tags, change)
	u.AddTags = rewritten(u.AddTags, change)
	if u.Notes != nil {
		u.Notes = new(change(*u.Notes))
	}
}

// rewritten is a changed copy of a list. A nil one stays nil.
func rewritten(words []string, change func(string) string) []string {
	words = slices.Clone(words)
	for i, word := range words {
		words[i] = change(word)
	}
	return words
}
