package sbatch

import (
	"errors"
	"maps"
	"strings"
)

// Export is the value of --export: which variables go along.
type Export struct {
	All    bool
	Names  []string
	Values map[string]string
}

// ParseExport reads ALL, NONE, or a list of NAME and NAME=VALUE that may also hold ALL. A value in quotes may have commas.
func ParseExport(text string) (Export, error) {
	export := Export{Values: map[string]string{}}
	if strings.EqualFold(text, "NONE") || strings.EqualFold(text, "NIL") {
		return export, nil
	}
	for _, entry := range splitOutsideQuotes(text) {
		name, value, hasValue := strings.Cut(entry, "=")
		name = strings.TrimSpace(name)
		switch {
		case entry == "":
		case name == "":
			return Export{}, errors.New("has an entry with no name; use ALL, NONE, or a list such as ALL,LR=0.1")
		case hasValue:
			export.Values[name] = unquote(value)
		case strings.EqualFold(name, "ALL"):
			export.All = true
		case strings.EqualFold(name, "NONE"):
			return Export{}, errors.New("has NONE in a list; leave it out, and only the listed variables go along")
		default:
			export.Names = append(export.Names, name)
		}
	}
	return export, nil
}

// Apply returns the variables that go along from an environment.
func (e Export) Apply(environment map[string]string) map[string]string {
	exported := map[string]string{}
	if e.All {
		maps.Copy(exported, environment)
	}
	for _, name := range e.Names {
		if value, set := environment[name]; set {
			exported[name] = value
		}
	}
	maps.Copy(exported, e.Values)
	return exported
}

// splitOutsideQuotes splits at commas. Only a quote that starts a value, and is closed, protects them.
func splitOutsideQuotes(text string) []string {
	var entries []string
	start := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == ',':
			entries = append(entries, text[start:i])
			start = i + 1
		case isQuote(c) && i > 0 && text[i-1] == '=':
			i += 1 + strings.IndexByte(text[i+1:], c)
		}
	}
	return append(entries, text[start:])
}

func unquote(value string) string {
	if len(value) >= 2 && isQuote(value[0]) && value[len(value)-1] == value[0] {
		return value[1 : len(value)-1]
	}
	return value
}

func isQuote(c byte) bool { return c == '"' || c == '\'' }
