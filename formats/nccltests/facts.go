package nccltests

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ringside/spec"
)

const transportRCCL = "rccl"

// facts is what a log says about a sweep outside its table, mostly in NCCL's own lines.
type facts struct {
	transport, library string
	networks           []string // more than one if ranks chose differently
	gpuDirect          *bool
	ranks              int
}

var (
	versionPattern     = regexp.MustCompile(`[NR]CCL version[ :]+(\d+\.\d+\.\d+)`)
	versionCodePattern = regexp.MustCompile(`ccl-library=(\d{4,6})\b`)
	ranksPattern       = regexp.MustCompile(`(?i) nranks (\d{1,7})\b`)
)

func (f *facts) learn(text string) {
	_, info, _ := strings.Cut(text, "NCCL INFO ")
	switch {
	case strings.Contains(text, "# Transport: cpu"):
		f.transport = spec.TransportHost
	case strings.Contains(text, "# Transport: hccl"):
		f.transport = spec.TransportHCCL
	case strings.Contains(text, "rccl-tests: Version"), strings.Contains(text, "rccl-tests version"), strings.Contains(text, "RCCL version"):
		f.transport = transportRCCL
		f.learnVersion(text)
	case strings.Contains(text, "NCCL version"), strings.Contains(text, "nccl-library="):
		f.learnVersion(text)
	case strings.Contains(text, networkLabel):
		_, name, _ := strings.Cut(text, networkLabel)
		f.addNetwork(name)
	case strings.Contains(text, gpuDirectLabel):
		f.gpuDirect = new(strings.Contains(text, gpuDirectLabel+"on"))
	case strings.HasPrefix(info, "Using network "):
		f.addNetwork(strings.TrimPrefix(info, "Using network "))
	case strings.Contains(info, " via NET/"), strings.Contains(info, " via COLLNET/"):
		f.gpuDirect = new(strings.Contains(info, "/GDRDMA") || valueOr(f.gpuDirect, false))
	case f.ranks == 0 && strings.Contains(info, "Init COMPLETE"):
		if m := ranksPattern.FindStringSubmatch(info); m != nil {
			f.ranks = atoi(m[1])
		}
	}
}

func (f *facts) learnVersion(text string) {
	if m := versionPattern.FindStringSubmatch(text); m != nil {
		f.library = label(m[1])
	} else if m := versionCodePattern.FindStringSubmatch(text); m != nil {
		code, major := atoi(m[1]), 10000
		if code < major { // up to 2.8, the minor version had one digit
			major = 1000
		}
		f.library = fmt.Sprintf("%d.%d.%d", code/major, code%major/100, code%100)
	}
}

func (f *facts) addNetwork(name string) {
	name = label(name)
	if name != "" && len(f.networks) < 4 && !slices.Contains(f.networks, name) {
		f.networks = append(f.networks, name)
	}
}

// fill gives a sweep the facts that it lacks.
func (f *facts) fill(sweep *spec.Sweep) {
	network := strings.Join(slices.Sorted(slices.Values(f.networks)), "+")
	transport := f.transport
	if f.library != "" || network != "" {
		transport = cmp.Or(transport, spec.TransportNCCL)
	}
	sweep.Transport = cmp.Or(sweep.Transport, known(transport))
	sweep.Library = cmp.Or(sweep.Library, known(f.library))
	sweep.Network = cmp.Or(sweep.Network, known(network))
	sweep.GPUDirect = cmp.Or(sweep.GPUDirect, f.gpuDirect)
	sweep.Ranks = cmp.Or(sweep.Ranks, known(f.ranks))
}

// known is nil for the zero value.
func known[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// atoi is for digits that a pattern has matched.
func atoi(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}
