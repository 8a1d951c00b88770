package sbatch

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"ringside/spec"
)

// The errors of this file are worded to follow an option's name and value, as in `--time "1h" is not a time`.

// maxCount is past any cluster, and keeps products of counts from overflowing.
const maxCount = 1 << 20

// ParseCount reads a whole number from 1.
func ParseCount(text string) (int, error) {
	n, ok := parseNumber(text)
	if !ok || n == 0 {
		return 0, fmt.Errorf("is not a whole number from 1 to %d", maxCount)
	}
	return n, nil
}

// parseNumber reads a whole number from 0 to maxCount.
func parseNumber(text string) (int, bool) {
	n, err := strconv.ParseUint(text, 10, 32)
	return int(n), err == nil && n <= maxCount
}

// ParseNodes reads a number of nodes, or a range such as 2-4.
func ParseNodes(text string) (least, most int, err error) {
	low, high, isRange := strings.Cut(text, "-")
	if !isRange {
		high = low
	}
	least, lowErr := ParseCount(low)
	most, highErr := ParseCount(high)
	if lowErr != nil || highErr != nil || least > most {
		return 0, 0, errors.New("is not a number of nodes; use a number from 1, or a range such as 2-4")
	}
	return least, most, nil
}

// ParseTime reads a time limit, and returns 0 for none. It keeps the seconds, which Slurm rounds up to a minute.
func ParseTime(text string) (time.Duration, error) {
	if slices.Contains([]string{"-1", "INFINITE", "UNLIMITED"}, strings.ToUpper(text)) {
		return 0, nil
	}
	const day = 24 * time.Hour
	var units []time.Duration
	days, clock, hasDays := strings.Cut(text, "-")
	fields := strings.Split(text, ":")
	switch {
	case hasDays:
		fields = append([]string{days}, strings.Split(clock, ":")...)
		units = []time.Duration{day, time.Hour, time.Minute, time.Second}
	case len(fields) <= 2:
		units = []time.Duration{time.Minute, time.Second}
	default:
		units = []time.Duration{time.Hour, time.Minute, time.Second}
	}
	const longest = 9999 * day
	var total time.Duration
	for i, field := range fields {
		n, err := strconv.ParseUint(field, 10, 32)
		if err != nil || i >= len(units) {
			return 0, errors.New("is not a time; use MINUTES, MM:SS, HH:MM:SS, D-HH, D-HH:MM or D-HH:MM:SS")
		}
		if time.Duration(n) > (longest-total)/units[i] {
			return 0, errors.New("is over 9999 days; use UNLIMITED")
		}
		total += time.Duration(n) * units[i]
	}
	return total, nil
}

var memoryPattern = regexp.MustCompile(`^(\d{1,12})(?:([KMGT])(?:I?B)?)?$`)

// ParseMemory reads an amount such as 64G. A bare number is MiB, and K is rounded up to those.
func ParseMemory(text string) (spec.Memory, error) {
	match := memoryPattern.FindStringSubmatch(strings.ToUpper(text))
	if match == nil {
		return 0, errors.New("is not an amount of memory; use a whole number with K, M, G or T, such as 64G")
	}
	n, _ := strconv.ParseInt(match[1], 10, 64) // the pattern admits only numbers that fit
	unit := map[string]int64{"K": 1 << 10, "": 1 << 20, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}[match[2]]
	if n > int64(spec.MaxMemory)/unit {
		return 0, fmt.Errorf("is too large; use at most %v", spec.MaxMemory)
	}
	return (spec.Memory(n*unit) + spec.MinMemory - 1) / spec.MinMemory * spec.MinMemory, nil
}

// GPUs is a number of GPUs. Type is empty if any will do.
type GPUs struct {
	Type  string
	Count int
}

var errSeveralTypes = errors.New("asks for several types of GPU; ask for one")

// ParseGPUs reads [TYPE:]COUNT. The count may be 0.
func ParseGPUs(text string) (GPUs, error) {
	if strings.Contains(text, ",") {
		return GPUs{}, errSeveralTypes
	}
	kind, number, hasType := strings.Cut(text, ":")
	if !hasType {
		kind, number = "", text
	}
	count, ok := parseNumber(number)
	if !ok {
		return GPUs{}, errors.New("is not a number of GPUs; use COUNT or TYPE:COUNT, such as a100:4")
	}
	return GPUs{Type: kind, Count: count}, nil
}

// ParseGres reads a list such as gpu:a100:4,tmpspace:10G. It also returns the names of the resources that are not GPUs.
func ParseGres(text string) (gpus GPUs, others []string, err error) {
	if text == "" || strings.EqualFold(text, "none") {
		return GPUs{}, nil, nil
	}
	seen := false
	for entry := range strings.SplitSeq(text, ",") {
		entry = strings.TrimPrefix(strings.TrimPrefix(entry, "gres:"), "gres/")
		name, amount, hasAmount := strings.Cut(entry, ":")
		switch {
		case name != "gpu":
			others = append(others, name)
			continue
		case seen:
			return GPUs{}, nil, errSeveralTypes
		case !hasAmount:
			amount = "1"
		case !strings.Contains(amount, ":") && strings.Trim(amount, "-0123456789") != "": // a type alone
			amount += ":1"
		}
		seen = true
		gpus, err = ParseGPUs(amount)
		if err != nil {
			return GPUs{}, nil, errors.New("is not a number of GPUs; use gpu:COUNT or gpu:TYPE:COUNT")
		}
	}
	return gpus, others, nil
}

// Signal is the value of --signal.
type Signal struct {
	Name   spec.SignalName
	Before time.Duration
	// BatchOnly says that the script gets it, and not the tasks of its steps.
	BatchOnly bool
}

// ParseSignal reads [B:]NAME[@SECONDS].
func ParseSignal(text string) (Signal, error) {
	signal := Signal{Before: time.Minute}
	if flags, rest, hasFlags := strings.Cut(text, ":"); hasFlags {
		flags = strings.ToUpper(flags)
		if strings.Trim(flags, "BR") != "" {
			return Signal{}, errors.New("is not a signal; use [B:]NAME[@SECONDS], such as B:USR1@120")
		}
		signal.BatchOnly = strings.Contains(flags, "B")
		text = rest
	}
	name, before, hasTime := strings.Cut(text, "@")
	if err := signal.Name.UnmarshalText([]byte(name)); err != nil {
		return Signal{}, err
	}
	if !hasTime {
		return signal, nil
	}
	seconds, err := strconv.ParseUint(before, 10, 16)
	if err != nil {
		return Signal{}, errors.New("needs a number of seconds up to 65535 after its @")
	}
	signal.Before = time.Duration(seconds) * time.Second
	return signal, nil
}
