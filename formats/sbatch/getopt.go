// Package sbatch reads what Slurm's commands take: options, their values, and a batch script's #SBATCH lines.
package sbatch

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Arity says whether an option takes a value.
type Arity int

// The arities. An optional value has to be attached, as in --exclusive=user.
const (
	None Arity = iota
	Required
	Optional
)

// Handling is what Ringside does with an option.
type Handling int

// The handlings.
const (
	Honoured Handling = iota
	Noted             // it changes nothing here
	Refused
)

// Option is one of a command's options.
type Option struct {
	Name     string // without its dashes
	Short    byte   // 0 if it has no letter
	Value    Arity
	Handling Handling
	Variable string // the environment variable that sets it, if any
	// Note says what it becomes, why it changes nothing, or what to do in its place.
	Note string
}

// Table is all of a command's options.
type Table []Option

// Setting is one use of an option.
type Setting struct {
	Option *Option
	Value  string
}

// Parse reads words as getopt_long does, up to the first that is no option. It reads on after an error.
func (t Table) Parse(words []string) (settings []Setting, rest []string, errs []error) {
	for len(words) > 0 {
		word := words[0]
		if word == "--" {
			return settings, words[1:], errs
		}
		if len(word) < 2 || word[0] != '-' {
			break
		}
		parse := t.parseLetters
		if word[1] == '-' {
			parse = t.parseLong
		}
		found, used, err := parse(words)
		if err != nil {
			errs = append(errs, err)
		}
		settings = append(settings, found...)
		words = words[used:]
	}
	return settings, words, errs
}

// parseLong reads --name, --name=value or --name value, and returns how many words that took.
func (t Table) parseLong(words []string) ([]Setting, int, error) {
	name, value, attached := strings.Cut(words[0][2:], "=")
	option, err := t.abbreviated(name)
	switch {
	case err != nil:
		return nil, 1, err
	case option.Value == None && attached:
		return nil, 1, fmt.Errorf("--%s takes no value", option.Name)
	case option.Value != Required || attached:
		return []Setting{{option, value}}, 1, nil
	case len(words) == 1:
		return nil, 1, fmt.Errorf("--%s needs a value", option.Name)
	}
	return []Setting{{option, words[1]}}, 2, nil
}

// parseLetters reads forms such as -N2, -N 2 and -HN2, and returns how many words that took.
func (t Table) parseLetters(words []string) ([]Setting, int, error) {
	var settings []Setting
	for letters := words[0][1:]; letters != ""; letters = letters[1:] {
		option := t.lettered(letters[0])
		switch {
		case option == nil:
			return settings, 1, fmt.Errorf("%.60q has an unknown option: %.1q", words[0], letters)
		case option.Value == None:
			settings = append(settings, Setting{Option: option})
		case option.Value == Optional || len(letters) > 1:
			return append(settings, Setting{option, letters[1:]}), 1, nil
		case len(words) == 1:
			return settings, 1, fmt.Errorf("-%c needs a value", option.Short)
		default:
			return append(settings, Setting{option, words[1]}), 2, nil
		}
	}
	return settings, 1, nil
}

// Named finds an option by its whole name. It returns nil if there is none.
func (t Table) Named(name string) *Option {
	for i := range t {
		if t[i].Name == name {
			return &t[i]
		}
	}
	return nil
}

func (t Table) lettered(letter byte) *Option {
	for i := range t {
		if t[i].Short == letter && letter != 0 {
			return &t[i]
		}
	}
	return nil
}

// abbreviated finds the option that has a name, or the only one that starts with it.
func (t Table) abbreviated(name string) (*Option, error) {
	if option := t.Named(name); option != nil {
		return option, nil
	}
	var names []string
	for _, option := range t {
		if name != "" && strings.HasPrefix(option.Name, name) {
			names = append(names, option.Name)
		}
	}
	switch len(names) {
	case 0:
		return nil, fmt.Errorf("%.60q is an unknown option%s", "--"+name, t.suggest(name))
	case 1:
		return t.Named(names[0]), nil
	}
	return nil, fmt.Errorf("--%s is ambiguous; write --%s", name, strings.Join(names, " or --"))
}

func (t Table) suggest(name string) string {
	const longest = 40
	best := ""
	least := min(len(name)/2, 3)
	for _, option := range t {
		if distance := levenshtein.ComputeDistance(name[:min(len(name), longest)], option.Name); distance < least {
			best = "; did you mean --" + option.Name + "?"
			least = distance
		}
	}
	return best
}
