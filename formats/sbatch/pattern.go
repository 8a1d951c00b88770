package sbatch

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
)

// Pattern has what the name of an output file may mention.
type Pattern struct {
	JobID, JobName string
	// ArrayJobID and ArrayTaskID are empty outside an array.
	ArrayJobID, ArrayTaskID string
	// Step is empty for the batch script.
	Step            string
	Node, User      string
	NodeIndex, Task int
}

var placeholder = regexp.MustCompile(`%(\d*)(.)`)

// Expand fills in a name such as logs/%x-%4j.out. As in Slurm, a name with a backslash only loses that.
func (p Pattern) Expand(name string) string {
	if strings.Contains(name, `\`) {
		return strings.ReplaceAll(name, `\`, "")
	}
	return placeholder.ReplaceAllStringFunc(name, func(text string) string {
		width, _ := strconv.Atoi(text[1 : len(text)-1]) // 0 if there is none
		value, known := p.value(text[len(text)-1], width)
		if !known {
			return text
		}
		return value
	})
}

func (p Pattern) value(letter byte, width int) (value string, known bool) {
	const widest = 10
	const noTask = "4294967294" // Slurm's NO_VAL
	pad := func(number string) string {
		return strings.Repeat("0", max(min(width, widest)-len(number), 0)) + number
	}
	switch letter {
	case '%':
		return "%", true
	case 'A':
		return pad(cmp.Or(p.ArrayJobID, p.JobID)), true
	case 'a':
		return pad(cmp.Or(p.ArrayTaskID, noTask)), true
	case 'J':
		return strings.TrimSuffix(pad(p.JobID)+"."+p.Step, "."), true
	case 'j':
		return pad(p.JobID), true
	case 'N':
		return p.Node, true
	case 'n':
		return pad(strconv.Itoa(p.NodeIndex)), true
	case 's':
		if p.Step == "" {
			return "batch", true
		}
		return pad(p.Step), true
	case 't':
		return pad(strconv.Itoa(p.Task)), true
	case 'u':
		return p.User, true
	case 'x':
		return p.JobName, true
	}
	return "", false
}
