package spec

import (
	"errors"
	"fmt"
	"math"
	"strconv"
)

// Memory is an amount of a host's memory, in bytes. It is written like a [Size], and may be larger.
type Memory int64

// The range of a Memory that is not 0.
const (
	MinMemory Memory = 1 << 20
	MaxMemory Memory = 1 << 52
)

// UnmarshalText reads forms such as 512M, 16G, 16GB and 16Gi. A bare number is bytes.
func (m *Memory) UnmarshalText(text []byte) error {
	bytes, hasUnit, ok := parseBytes(string(text))
	switch {
	case !ok:
		return errors.New("is not an amount of memory; use a number with M, G or T, such as 16G")
	case bytes > float64(MaxMemory):
		return fmt.Errorf("is too large; use at most %v", MaxMemory)
	case bytes > 0 && bytes < float64(MinMemory) && !hasUnit:
		return fmt.Errorf("has no unit, so it would be bytes; write %[1]vG or %[1]vM", bytes)
	case bytes > 0 && bytes < float64(MinMemory):
		return fmt.Errorf("is too small; use at least %v", MinMemory)
	}
	*m = Memory(bytes)
	return nil
}

// UnmarshalJSON reads a number of bytes, or a string such as "16G".
func (m *Memory) UnmarshalJSON(data []byte) error { return unmarshalAmount(data, m.UnmarshalText) }

// String is for people: it uses the largest unit that m reaches, and rounds down to two decimals.
func (m Memory) String() string {
	amount := float64(m)
	unit := ""
	for i := 0; i < len(sizeUnits) && amount >= 1024; i++ {
		amount /= 1024
		unit = sizeUnits[i : i+1]
	}
	return strconv.FormatFloat(math.Floor(100*amount+0.001)/100, 'f', -1, 64) + unit
}

// Resources is an amount of a node's cores and memory.
type Resources struct {
	CPUs   int    `json:"cpus,omitempty" gorm:"column:cpus" doc:"Cores."`
	Memory Memory `json:"memory,omitempty" doc:"Bytes of the host's memory."`
}

// Plus is the sum of both.
func (r Resources) Plus(other Resources) Resources {
	return Resources{CPUs: r.CPUs + other.CPUs, Memory: r.Memory + other.Memory}
}

// IsZero reports whether it has neither cores nor memory.
func (r Resources) IsZero() bool { return r == Resources{} }

// Stated is what the spec's cpus and memory come to for so many ranks.
func (s *Spec) Stated(ranks int) Resources {
	stated := Resources{CPUs: ranks * s.CPUs, Memory: Memory(ranks) * s.Memory}
	if s.cpusAreRounded() {
		stated.CPUs = divideUp(ranks*s.Slurm.CPUsPerNode, s.RanksPerNode)
	}
	return stated
}

func (s *Spec) validateResources(p *problems) {
	if ranks := s.QuotaSlots(); float64(ranks)*float64(s.Memory) > float64(MaxMemory) {
		p.add("memory", "is for each rank, and %v for %s is over the limit of %v in all", s.Memory, Count(ranks, "rank"), MaxMemory)
	}
}
