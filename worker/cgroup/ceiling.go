package cgroup

import (
	"path/filepath"
	"slices"
	"strconv"

	"ringside/spec"
)

// Ceiling is the most that this process's cgroups and those above them allow, on v1 or v2. A zero field has no limit.
func Ceiling() spec.Resources {
	var locations []location
	for _, controller := range []string{"", "memory", "cpu"} {
		if own, found := locate(controller); found {
			locations = append(locations, own)
		}
	}
	return ceilingOf(locations)
}

func ceilingOf(locations []location) (ceiling spec.Resources) {
	for _, l := range locations {
		for dir := l.dir; len(dir) >= len(l.mount); dir = filepath.Dir(dir) {
			ceiling.CPUs = lower(ceiling.CPUs, cpuQuota(dir))
			for _, file := range []string{"memory.max", "memory.high", "memory.limit_in_bytes"} {
				ceiling.Memory = lower(ceiling.Memory, spec.Memory(number(fields(dir, file), 0)))
			}
			if dir == l.mount {
				break
			}
		}
	}
	if ceiling.Memory > spec.MaxMemory { // This is how v1 says that there is no limit.
		ceiling.Memory = 0
	}
	return ceiling
}

// cpuQuota is in whole cores, and at least one. It is 0 if the cgroup has none.
func cpuQuota(dir string) int {
	words := slices.Concat(fields(dir, "cpu.max"), fields(dir, "cpu.cfs_quota_us"), fields(dir, "cpu.cfs_period_us"))
	quota, period := number(words, 0), number(words, 1)
	if quota == 0 || period == 0 {
		return 0
	}
	return int(max(quota/period, 1))
}

// number is 0 for a word that is missing, negative, or "max".
func number(words []string, index int) int64 {
	if index >= len(words) {
		return 0
	}
	value, _ := strconv.ParseInt(words[index], 10, 64)
	return max(value, 0)
}

// lower is the lower of two limits, where 0 is none.
func lower[T int | spec.Memory](a, b T) T {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
