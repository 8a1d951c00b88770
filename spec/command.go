package spec

import (
	"encoding/json"
	"path"
	"strings"
	"unicode"
)

// Command is a user's program: either Args, or a Script for the shell.
type Command struct {
	Args   []string
	Script string
}

// IsZero reports whether no program is given.
func (c Command) IsZero() bool { return len(c.Args) == 0 && c.Script == "" }

// MarshalJSON writes a list for Args and a string for Script.
func (c Command) MarshalJSON() ([]byte, error) {
	if c.Script != "" {
		return json.Marshal(c.Script)
	}
	return json.Marshal(c.Args)
}

// UnmarshalJSON reads either form.
func (c *Command) UnmarshalJSON(data []byte) error {
	*c = Command{}
	if len(data) > 0 && data[0] == '"' {
		return json.Unmarshal(data, &c.Script)
	}
	return json.Unmarshal(data, &c.Args)
}

// joinedScript is the script with its continued lines joined.
func (c Command) joinedScript() string { return strings.ReplaceAll(c.Script, "\\\n", " ") }

// title is the start of the command line, short enough for a table.
func (c Command) title() string {
	line := c.Script
	if len(c.Args) > 0 {
		line = path.Base(c.Args[0]) + " " + strings.Join(c.Args[1:], " ")
	}
	const limit = 40
	title := []rune(strings.Join(strings.FieldsFunc(line, isBlank), " "))
	if len(title) > limit {
		return string(title[:limit-1]) + "…"
	}
	return string(title)
}

func isBlank(r rune) bool { return r <= ' ' || unicode.IsControl(r) }
