package memwatch

import (
	"os"
	"strconv"
	"strings"

	"ringside/spec"
	"ringside/worker/proc"
)

// resident is the kernel's counters for one process. They cost little to read, and count a shared page in full.
type resident struct {
	anonymous spec.Memory // swapped pages included
	shared    spec.Memory
	file      spec.Memory
	virtual   spec.Memory
}

// held is what the kernel cannot drop and read again from a file.
func (r resident) held() spec.Memory { return r.anonymous + r.shared }

// readResident is zero for a process that has ended, or is ending.
func readResident(pid int) resident {
	status := readSizes(pid, "status")
	return resident{
		anonymous: status["RssAnon"] + status["VmSwap"],
		shared:    status["RssShmem"],
		file:      status["RssFile"],
		virtual:   status["VmSize"],
	}
}

// readProportional is what a process holds, with each shared page divided among those that map it. The kernel walks all its pages for that.
func readProportional(pid int, counters resident) spec.Memory {
	p, err := proc.Find(pid)
	if err != nil {
		return 0
	}
	if p.Forked {
		// Between vfork and exec, a child shows its parent's pages as its own. A true fork maps fewer of the files' pages.
		own, parent := readResident(pid), readResident(p.Parent)
		if own.virtual == parent.virtual && own.file == parent.file {
			return 0
		}
	}
	return proportional(readSizes(pid, "smaps_rollup"), counters, p.Forked)
}

// proportional errs on the low side where the kernel tells less.
func proportional(rollup map[string]spec.Memory, counters resident, forked bool) spec.Memory {
	_, readable := rollup["Pss"]
	_, byKind := rollup["Pss_Anon"] // since Linux 5.3
	switch {
	case byKind:
		return rollup["Pss_Anon"] + rollup["Pss_Shmem"] + rollup["SwapPss"] - rollup["LazyFree"]
	case readable:
		return rollup["Pss"] - counters.file + rollup["SwapPss"] - rollup["LazyFree"]
	case forked: // Its pages may all be its parent's.
		return 0
	}
	return counters.anonymous
}

// readSizes reads the lines such as "RssAnon: 12 kB" of a process's file. The library's reader lacks Pss_Anon and Pss_Shmem.
func readSizes(pid int, file string) map[string]spec.Memory {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + file) // it may have ended, or be closed to us
	sizes := map[string]spec.Memory{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(line, ":")
		digits, isSize := strings.CutSuffix(value, " kB\n")
		if !isSize {
			continue
		}
		if kilobytes, err := strconv.ParseInt(strings.TrimSpace(digits), 10, 64); err == nil {
			sizes[name] = spec.Memory(kilobytes << 10)
		}
	}
	return sizes
}
