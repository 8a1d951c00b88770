package proc

import (
	"maps"
	"os"
	"slices"
	"strings"
)

// Environ formats variables for a new process: as NAME=VALUE, sorted by name.
func Environ(variables map[string]string) []string {
	entries := make([]string, 0, len(variables))
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		entries = append(entries, name+"="+variables[name])
	}
	return entries
}

// ParseEnviron is the reverse of [Environ].
func ParseEnviron(environ []string) map[string]string {
	env := map[string]string{}
	for _, entry := range environ {
		if name, value, found := strings.Cut(entry, "="); found {
			env[name] = value
		}
	}
	return env
}

// HasVariable reports whether the process was started with entry, as NAME=VALUE, in its environment.
func (id ID) HasVariable(entry string) bool {
	name, value, _ := strings.Cut(entry, "=")
	return value != "" && id.Variable(name) == value
}

// Variable is the value that the process was started with.
func (id ID) Variable(name string) string {
	// procfs reads only the first MiB of an environment, and a rank's can be longer.
	environ, _ := os.ReadFile(id.path("environ")) // another user's is unreadable
	_, value, _ := strings.Cut("\x00"+string(environ), "\x00"+name+"=")
	value, _, _ = strings.Cut(value, "\x00")
	return value
}

// Arguments is the process's command line. It is empty if the process has ended.
func (id ID) Arguments() []string {
	entry, err := open(id.PID)
	if err != nil {
		return nil
	}
	arguments, _ := entry.CmdLine()
	return arguments
}
