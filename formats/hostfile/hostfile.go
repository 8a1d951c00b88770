// Package hostfile reads the hostfiles of Open MPI, MPICH and DeepSpeed.
package hostfile

import (
	"cmp"
	"io"
	"net/netip"
	"strconv"
	"strings"

	"ringside/formats/textfile"
	"ringside/spec"
)

// File is a hostfile's hosts, in the order in which they first appear.
type File struct {
	Hosts []Host `json:"hosts"`
	// Counted says that some line gave slots, or that a host was repeated.
	Counted bool `json:"-"`
}

// Host is a machine, and how many ranks it takes.
type Host struct {
	Name  string `json:"name"`
	Slots int    `json:"slots"`
}

const (
	maxBytes = 16 << 20
	maxSlots = 1024
)

// Read reads a hostfile. What is wrong with it is a [*textfile.Problem].
func Read(r io.Reader) (File, error) {
	text, err := textfile.ReadAll(r, maxBytes)
	if err != nil {
		return File{}, err
	}
	var file File
	places := map[string]int{}
	for i, line := range strings.Split(string(text), "\n") {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(strings.ReplaceAll(line, "=", " = "))
		if len(words) == 0 {
			continue
		}
		host, err := readLine(i+1, words)
		if err != nil {
			return File{}, err
		}
		place, repeated := places[host.Name]
		if !repeated {
			place = len(file.Hosts)
			places[host.Name] = place
			file.Hosts = append(file.Hosts, Host{Name: host.Name})
		}
		file.Counted = file.Counted || repeated || host.Slots > 0
		file.Hosts[place].Slots += max(host.Slots, 1)
		if file.Hosts[place].Slots > maxSlots {
			return File{}, textfile.Problemf(i+1, "%s has more than %d slots in all", host.Name, maxSlots)
		}
	}
	if len(file.Hosts) == 0 {
		return File{}, textfile.Problemf(0, "names no host; write one on each line, as in node-1 slots=8")
	}
	return file, nil
}

// readLine parses one host. Slots is 0 if the line does not give it. The first bad count is reported only if the line is otherwise well formed.
func readLine(line int, words []string) (host Host, err error) {
	name := words[0][strings.LastIndexByte(words[0], '@')+1:]
	counts := map[string]int{}
	var countErr error
	count := func(key, text string) {
		countErr = cmp.Or(countErr, setCount(counts, line, key, text))
	}
	if _, notIP := netip.ParseAddr(name); notIP != nil {
		var slots string
		var found bool
		name, slots, found = strings.Cut(name, ":")
		if found {
			count("slots", slots)
		}
		if !spec.ValidNodeName(name) {
			return host, textfile.Problemf(line, "%.60q is not a host's name; write each host on a line of its own, with no ranges or commas", words[0])
		}
	}
	for rest := words[1:]; len(rest) > 0; rest = rest[3:] {
		if len(rest) < 3 || rest[1] != "=" {
			return host, textfile.Problemf(line, "%.40q after %s could be a host or a setting; write one host on a line, as in %[2]s slots=8", rest[0], name)
		}
		switch key := strings.ReplaceAll(strings.ToLower(rest[0]), "-", "_"); key {
		case "slots", "slot", "cpu", "count":
			count("slots", rest[2])
		case "max_slots", "slots_max":
			count("max_slots", rest[2])
		case "user", "username", "port", "ifhn", "binding": // for the launcher's own ssh
		default:
			return host, textfile.Problemf(line, "%.40q is not a setting of a host; use slots or max_slots", rest[0])
		}
	}
	if countErr != nil {
		return host, countErr
	}
	if most := counts["max_slots"]; most > 0 && counts["slots"] > most {
		return host, textfile.Problemf(line, "slots=%d is more than max_slots=%d", counts["slots"], most)
	}
	return Host{name, cmp.Or(counts["slots"], counts["max_slots"])}, nil
}

// setCount parses a line's slots or max_slots into counts.
func setCount(counts map[string]int, line int, key, text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > maxSlots {
		return textfile.Problemf(line, "%s is %.20q; write a whole number from 1 to %d", key, text, maxSlots)
	}
	if earlier := counts[key]; earlier != 0 && earlier != n {
		return textfile.Problemf(line, "gives %s twice, as %d and as %d; keep one", key, earlier, n)
	}
	counts[key] = n
	return nil
}
