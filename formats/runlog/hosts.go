package runlog

import (
	"strings"

	"ringside/formats/textfile"
)

var (
	// ncclHeader is how NCCL starts a line. A warning has its place in the source before "NCCL".
	ncclHeader    = lazy(`(?:^|[\s\]])([\w.-]+):(\d{1,9}):\d+ \[-?\d+\] (?:\S+ ){0,3}NCCL `)
	ncclTestsHost = lazy(`(?:^|\s)([\w.-]+): Test [A-Z]+ failure`)
	slurmLostHost = lazy(`srun: error: Node failure on (\S+)`)
	ascendPID     = lazy(`\[PID: ?(\d{1,9})\]`)
	// notANode is a container's id, a name that every host has, or a list of hosts.
	notANode = lazy(`^[0-9a-f]{12}$|^localhost\b|[\[,]`)
)

// placeOf gives the host and the pid that a library or a launcher has put on its line. Either may be zero.
func placeOf(text []byte) (host string, pid int) {
	if m := ncclHeader().FindSubmatch(text); m != nil {
		return nodeName(string(m[1])), *number(string(m[2]))
	}
	if m := ncclTestsHost().FindSubmatch(text); m != nil {
		return nodeName(string(m[1])), 0
	}
	if m := slurmLostHost().FindSubmatch(text); m != nil {
		return nodeName(string(m[1])), 0
	}
	if m := ascendPID().FindSubmatch(text); m != nil {
		return "", *number(string(m[1]))
	}
	return "", 0
}

// nodeName is a host that a line states, or empty if that cannot be a node's name.
func nodeName(host string) string {
	if host == "" || notANode().MatchString(host) {
		return ""
	}
	return textfile.Excerpt([]byte(host))
}

// SameHost reports whether two names are one host's. One of them may have the domain.
func SameHost(a, b string) bool {
	a = strings.ToLower(a)
	b = strings.ToLower(b)
	return a == b || strings.HasPrefix(a, b+".") || strings.HasPrefix(b, a+".")
}

// differentHosts reports whether two hosts are both known, and are not the same.
func differentHosts(a, b string) bool { return a != "" && b != "" && !SameHost(a, b) }
