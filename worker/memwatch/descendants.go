package memwatch

import (
	"time"

	"ringside/worker/proc"
)

// forgetEvery bounds how long a pid that was reused between two looks is taken for its last owner.
const forgetEvery = 30 * time.Second

// descendants follows the processes under a subreaper. A process can neither leave them nor join them, so each is read only once.
type descendants struct {
	root  int
	under map[int]bool // for each of the machine's pids at the last look
	since time.Time
}

func (d *descendants) list(now time.Time) []int {
	if now.Sub(d.since) > forgetEvery {
		d.under = map[int]bool{}
		d.since = now
	}
	all, _ := proc.PIDs() // the next look tries again
	current := make(map[int]bool, len(all))
	var pids []int
	for _, pid := range all {
		under, known := d.classify(pid)
		if known {
			current[pid] = under
		}
		if under {
			pids = append(pids, pid)
		}
	}
	d.under = current
	return pids
}

// classify cannot tell if the process or an ancestor has just ended. An orphan has its new parent by the next look.
func (d *descendants) classify(pid int) (under, known bool) {
	if under, known := d.under[pid]; known {
		return under, true
	}
	p, err := proc.Find(pid)
	if err != nil {
		return false, false
	}
	under = p.Parent == d.root
	if !under && p.Parent > 1 {
		under, known = d.classify(p.Parent)
		if !known {
			return false, false
		}
	}
	d.under[pid] = under
	return under, true
}
