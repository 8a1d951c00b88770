package textfile

import (
	"bytes"
	"regexp"
	"strconv"
)

// Prefix is what launchers wrote in front of a line.
type Prefix struct {
	Source string // tells the processes of one log apart; empty if nothing does
	Rank   *int   // of the innermost launcher that gave one
	Bare   bool   // whether the rank was written "[3] ", as some scripts write a step
}

// prefixForms each capture a rank or a source, or else neither. A form is tried
// only on a line that starts with one of its first bytes and soon has its mark.
var prefixForms = []struct {
	first, mark string
	pattern     *regexp.Regexp
}{
	{"[", "]<std", regexp.MustCompile(`^\[[^\] ]*,(?P<rank>\d{1,7})\](?:\[[^\] ]*\])?<std(?:out|err|diag)>:`)}, // mpirun --tag-output
	{"[", "[rank", regexp.MustCompile(`^\[rank(?P<rank>\d{1,7})\]:`)},                                          // PyTorch
	{"[", "] ", regexp.MustCompile(`^\[(?P<bare>\d{1,7})\] `)},                                                 // mpiexec -l, ringside logs
	{"[", "]:", regexp.MustCompile(`^\[(?P<source>[A-Za-z_]+\d+)\]:`)},                                         // torchrun --tee, by local rank
	{"[", "[pod/", regexp.MustCompile(`^\[(?P<source>pod/[^\] ]+)\] `)},                                        // kubectl logs --prefix
	{"(", "pid=", regexp.MustCompile(`^\((?P<source>[^()]*pid=\d+[^()]*)\) `)},                                 // Ray
	{digits, ": ", regexp.MustCompile(`^(?P<rank>\d{1,7}): `)},                                                 // srun --label
	{"[2", ":", regexp.MustCompile(`^\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[.,\d]*(?:Z|[-+]\d\d:?\d\d)?\]?(?: std(?:out|err) [FP])? `)},
	{digits, ": ", regexp.MustCompile(`^(?P<source>\d+\.\d+\.\d+\.\d+): `)},                           // pdsh
	{letters, ": ", regexp.MustCompile(`^(?P<source>[A-Za-z][A-Za-z.-]*\d[\w.-]*): `)},                // pdsh
	{letters, " | ", regexp.MustCompile(`^(?P<source>[a-z][\w.-]*[-_]\d+) +\| `)},                     // docker compose
	{"MTWFS", "<std", regexp.MustCompile(`^[A-Z][a-z]{2} [A-Z][a-z]{2} +\d+ \d\d:\d\d:\d\d \d{4}\b`)}, // mpirun --timestamp-output
}

const (
	digits  = "0123456789"
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// notAHost matches labels such as "step10: " and "top1: ", which are a script's own.
var notAHost = regexp.MustCompile(`(?i)^(?:step|iter|iteration|batch|epoch|loss|top|acc)[-_]?\d+$`)

// CutPrefix takes the labels and timestamps of launchers, which may be stacked, off a line.
func CutPrefix(text []byte) (Prefix, []byte) {
	const deepest = 4
	var prefix Prefix
	for range deepest {
		rest, found := prefix.cut(bytes.TrimLeft(text, " "))
		if !found {
			break
		}
		text = rest
	}
	return prefix, text
}

func (p *Prefix) cut(text []byte) (rest []byte, found bool) {
	head := text[:min(len(text), 160)]
	for _, form := range prefixForms {
		if len(head) == 0 || bytes.IndexByte([]byte(form.first), head[0]) < 0 || !bytes.Contains(head, []byte(form.mark)) {
			continue
		}
		m := form.pattern.FindSubmatch(head)
		if m == nil {
			continue
		}
		if len(m) > 1 {
			kind := form.pattern.SubexpNames()[1]
			// Behind a rank, a number is the script's own.
			isScripts := kind == "source" && notAHost.Match(m[1]) || p.Rank != nil && kind != "source" && form.mark != "[rank"
			if isScripts {
				return nil, false
			}
			p.Source += string(m[1]) + " "
			if kind != "source" {
				rank, _ := strconv.Atoi(string(m[1])) // the patterns admit only short numbers
				p.Rank, p.Bare = &rank, kind == "bare"
			}
		}
		return text[len(m[0]):], true
	}
	return nil, false
}
