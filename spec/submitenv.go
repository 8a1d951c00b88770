package spec

import (
	"maps"
	"slices"
	"strings"
)

// MaxSubmitEnvBytes bounds a submitter's environment, which goes to each of a job's nodes with every assignment.
const MaxSubmitEnvBytes = 512 << 10

// PrivateMask stands for a value of a submitter's environment wherever a rank's variables are stored.
const PrivateMask = "[private]"

// IsCredential reports whether a variable is one of Ringside's own credentials, which no run is given.
func IsCredential(name string) bool {
	return slices.Contains([]string{
		"RINGSIDE_TOKEN", "RINGSIDE_ADMIN_TOKEN", "RINGSIDE_WORKER_TOKEN", "RINGSIDE_DB", "RINGSIDE_SECRETS_KEY", "RINGSIDE_WEBHOOK_SECRET",
	}, name)
}

// CheckSubmitEnv refuses an environment that is too large, or that no program could be given. Its error is an [Invalid] that shows no value.
func CheckSubmitEnv(variables map[string]string) error {
	const advice = "unset it, or choose variables with --export"
	total := 0
	largest := ""
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		value := variables[name]
		size := len(name) + len("=") + len(value)
		switch {
		case name == "" || strings.ContainsAny(name, "=\x00") || strings.ContainsRune(value, 0):
			return InvalidField("", "the environment has %.60q, which no variable can be named or hold; %s", name, advice)
		case size > maxWordBytes:
			return InvalidField("", "the variable %.60q has %d bytes, and Linux starts no program with one of 128 KiB; %s", name, size, advice)
		case len(value) >= len(variables[largest]):
			largest = name
		}
		total += size
	}
	if total > MaxSubmitEnvBytes {
		return InvalidField("", "the environment has %d bytes, over the limit of %viB; its largest variable is %.60q, so %s", total, Size(MaxSubmitEnvBytes), largest, advice)
	}
	return nil
}
