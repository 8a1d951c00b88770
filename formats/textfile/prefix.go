package textfile

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
)

// Prefix is what launchers wrote in front of a line.
type Prefix struct {
	// Source tells the processes of one log apart. It is empty if nothing does.
	Source string
	// Rank is the number in the innermost label that has one, and Label is that label's kind.
	Rank  *int
	Label Label
	// Local says that the line has torchrun's label of a local rank, such as "[default0]:".
	Local bool
	// Host is what stands where pdsh puts a host. A program may have put its own name there.
	Host string
}

// Label is a kind of prefix.
type Label int

// The kinds of prefix.
const (
	LabelNone    Label = iota // names no process, like a timestamp
	LabelPyTorch              // "[rank3]:", which is always the world rank
	LabelMPI                  // mpirun's "[1,3]<stdout>:", and Horovod's "[3]<stdout>:"
	LabelSlurm                // srun's "3: "
	LabelBare                 // "[3] ", which some scripts also write for a step
	labelLocal
	labelSource
	labelHost
)

// WorldRank is the world rank that the prefix states, if it does.
func (p Prefix) WorldRank() (int, bool) {
	switch p.Label {
	case LabelPyTorch:
		return *p.Rank, true
	case LabelMPI, LabelSlurm:
		// A task that runs torchrun has many world ranks.
		if !p.Local {
			return *p.Rank, true
		}
	}
	return 0, false
}

// WorldRank is the world rank that a line's prefix states, if it does. PyTorch's "[rank3]:" states one, and so
// do the labels of srun and mpirun. torchrun's "[default0]:" does not, since it counts within a node.
// The line may still have its terminal codes and its end.
func WorldRank(line []byte) (int, bool) {
	prefix, _ := CutPrefix(plain(line))
	return prefix.WorldRank()
}

// prefixForm is one way in which a launcher labels lines. Its pattern is tried only on
// a line that starts with one of its first bytes and soon has its mark.
type prefixForm struct {
	label       Label
	first, mark string
	// pattern captures the rank or the source, unless the label is LabelNone.
	pattern *regexp.Regexp
}

var prefixForms = []prefixForm{
	// mpirun --tag-output, and horovodrun
	{LabelMPI, "[", "]<std", regexp.MustCompile(`^\[(?:[^\] ]*,)?(\d{1,7})\](?:\[[^\] ]*\])?<std(?:out|err|diag)>:`)},
	{LabelPyTorch, "[", "[rank", regexp.MustCompile(`^\[rank(\d{1,7})\]:`)},
	// mpiexec -l, and ringside logs
	{LabelBare, "[", "] ", regexp.MustCompile(`^\[(\d{1,7})\] `)},
	// torchrun --tee
	{labelLocal, "[", "]:", regexp.MustCompile(`^\[([A-Za-z_]+\d+)\]:`)},
	// kubectl logs --prefix
	{labelSource, "[", "[pod/", regexp.MustCompile(`^\[(pod/[^\] ]+)\] `)},
	// Ray
	{labelSource, "(", "pid=", regexp.MustCompile(`^\(([^()]*pid=\d+[^()]*)\) `)},
	// srun --label
	{LabelSlurm, digits, ": ", regexp.MustCompile(`^(\d{1,7}): `)},
	{LabelNone, "[2", ":", regexp.MustCompile(`^\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[.,\d]*(?:Z|[-+]\d\d:?\d\d)?\]?(?: std(?:out|err) [FP])? `)},
	// pdsh, with an address or a name
	{labelHost, digits, ": ", regexp.MustCompile(`^(\d+\.\d+\.\d+\.\d+): `)},
	{labelHost, letters, ": ", regexp.MustCompile(`^([A-Za-z][A-Za-z.-]*\d[\w.-]*): `)},
	// docker compose
	{labelSource, letters, " | ", regexp.MustCompile(`^([a-z][\w.-]*[-_]\d+) +\| `)},
	// mpirun --timestamp-output
	{LabelNone, "MTWFS", "<std", regexp.MustCompile(`^[A-Z][a-z]{2} [A-Z][a-z]{2} +\d+ \d\d:\d\d:\d\d \d{4}\b`)},
}

const (
	digits  = "0123456789"
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// notAHost matches labels such as "step10: " and "top1: ", which are a script's own. It also matches
// Ascend's error codes, such as "EJ0001: ", and exceptions, such as "urllib3.exceptions.MaxRetryError: ".
var notAHost = regexp.MustCompile(`^(?i:step|iter|iteration|batch|epoch|loss|top|acc)[-_]?\d+$|^(?i:f1|map\d\d|rouge\d|bleu\d)$|^E[A-Z]\d{4}$|\.[A-Z]\w*[a-z]$|(?:Error|Exception)$`)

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

// cut takes one label off text, and adds it to the prefix.
func (p *Prefix) cut(text []byte) (rest []byte, found bool) {
	if len(text) == 0 {
		return nil, false
	}
	head := text[:min(len(text), 160)]
	for _, form := range prefixForms {
		if strings.IndexByte(form.first, head[0]) < 0 || !bytes.Contains(head, []byte(form.mark)) {
			continue
		}
		match := form.pattern.FindSubmatch(head)
		if match == nil {
			continue
		}
		if form.label != LabelNone && !p.add(form.label, match[1]) {
			return nil, false
		}
		return text[len(match[0]):], true
	}
	return nil, false
}

// add takes the rank or the source in a label. It reports false for a label that is the script's own.
func (p *Prefix) add(label Label, value []byte) bool {
	if label == labelSource || label == labelLocal || label == labelHost {
		if notAHost.Match(value) {
			return false
		}
		p.Local = p.Local || label == labelLocal
		if label == labelHost {
			p.Host = string(value)
		}
	} else {
		// Only PyTorch and mpirun add a rank behind another. Any other number there is the script's.
		if p.Rank != nil && label != LabelPyTorch && label != LabelMPI {
			return false
		}
		rank, _ := strconv.Atoi(string(value)) // the patterns admit only short numbers
		p.Rank = &rank
		p.Label = label
		p.Local = p.Local && label != LabelMPI
	}
	p.Source += string(value) + " "
	return true
}
