// Package kernellog reads the errors that NVIDIA's drivers write to the kernel's log.
package kernellog

import (
	"regexp"
	"strconv"
)

// Event is one Xid of a GPU, or one SXid of an NVSwitch.
type Event struct {
	Switch  bool
	Address string // the PCI address, as the line gives it
	Number  int
	// Fatal and Nonfatal are the severity that the line states. Most lines state none.
	Fatal, Nonfatal bool
	// Recovery is the action that the driver asks for, such as "GPU Reset Required". Only Xid 154 has one.
	Recovery string
}

const address = `\((?:PCI:)?([[:xdigit:]]+:[[:xdigit:]]+:[[:xdigit:]]+)[^)]*\)`

var (
	xidLine = regexp.MustCompile(`NVRM: Xid ` + address + `: (\d{1,4})\b(.*)`)
	// The lines that follow an SXid's first hold only registers.
	sxidLine = regexp.MustCompile(`SXid ` + address + `: (\d{1,5}), (Fatal|Non-fatal)\b`)

	// A process's name comes before these in the line, and may itself be "Fatal".
	nvlinkSeverity = regexp.MustCompile(`\b(Fatal|Non-?fatal) +XC\d+ +i\d+ +Link`)
	needsReset     = regexp.MustCompile(`RST: (?:Yes, D-RST: \w+|No, D-RST: Yes)`)
	recoveryAction = regexp.MustCompile(`recovery action changed from .* to 0x[[:xdigit:]]+ \(([^)]{1,60})\)`)
)

// Parse reads a line of /dev/kmsg, dmesg or syslog, and reports whether it has an event.
func Parse(line []byte) (Event, bool) {
	if m := sxidLine.FindSubmatch(line); m != nil {
		fatal := string(m[3]) == "Fatal"
		return Event{Switch: true, Address: string(m[1]), Number: number(m[2]), Fatal: fatal, Nonfatal: !fatal}, true
	}
	m := xidLine.FindSubmatch(line)
	if m == nil {
		return Event{}, false
	}
	message := m[3]
	event := Event{Address: string(m[1]), Number: number(m[2]), Fatal: needsReset.Match(message)}
	if severity := nvlinkSeverity.FindSubmatch(message); severity != nil {
		event.Fatal = string(severity[1]) == "Fatal"
		event.Nonfatal = !event.Fatal
	}
	if action := recoveryAction.FindSubmatch(message); action != nil {
		event.Recovery = string(action[1])
	}
	return event, true
}

func number(digits []byte) int {
	n, _ := strconv.Atoi(string(digits)) // the patterns admit only short numbers
	return n
}
