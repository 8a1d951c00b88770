package signals

import (
	"slices"
	"strings"
	"testing"
)

// treeOf reads a line for each process: its marks, a colon and its command. A tab in front makes it a child.
// The marks are h for a handler, f for a fork, r and a digit for a local rank, and * if it should get the signal.
func treeOf(text string) (members, want []*member) {
	var above []*member
	for line := range strings.SplitSeq(text, "\n") {
		depth := strings.Count(line, "\t")
		marks, command, _ := strings.Cut(strings.TrimSpace(line), ": ")
		m := &member{args: strings.Split(command, ","), handles: strings.Contains(marks, "h"), forked: strings.Contains(marks, "f")}
		_, m.rank, m.hasLocalRank = strings.Cut(marks, "r")
		if depth > 0 {
			m.parent = above[depth-1]
			m.parent.children = append(m.parent.children, m)
		}
		above = append(above[:depth], m)
		members = append(members, m)
		if strings.Contains(marks, "*") {
			want = append(want, m)
		}
	}
	return members, want
}

func TestOnlyRanksAndTrapsAreRecipients(t *testing.T) {
	const spawned = "python,-c,from multiprocessing.spawn import spawn_main"
	for name, tree := range map[string]string{
		"torchrun that handles signals":   "h: /v/python,/v/torchrun,--signals-to-handle,SIGUSR1,t.py",
		"mpirun and its ssh":              "h: mpirun,./t\n\th: /bin/ssh,node-2,orted\n\t*hr0: ./t\n\t\thfr0: ./t",
		"a launcher of the user's own":    "h: python,launch.py\n\t*hr0: python,t.py\n\t*hr1: python,t.py",
		"uv above a rank with no handler": "hr0: uv,run,t.py,--lr,1\n\tr0: /v/python3,/code/t.py,--lr,1",
		"Lightning's first rank":          "*h: python,t.py\n\t*hr1: /v/python,/code/t.py\n\th: " + spawned,
		"torch.multiprocessing.spawn":     "*h: python,t.py\n\t*h: " + spawned + "\n\t\th: " + spawned + "\n\t\thf: " + spawned,
		"a rank with a logger's service":  "*hr0: python,t.py\n\t*hr0: wandb-core",
	} {
		members, want := treeOf(tree)
		got := recipients(members, true)
		for _, m := range members {
			if gets := slices.Contains(got, m); gets != slices.Contains(want, m) {
				t.Errorf("%s: whether %v gets the signal is %v, want %v", name, m.args, gets, !gets)
			}
		}
	}
}
