//go:build linux && cgo

package libnccl

import (
	"fmt"
	"slices"
	"strings"

	"ringside/spec"
	"ringside/verdict"
)

const debugAdvice = "Run it again with NCCL_DEBUG=INFO in its env, and read the log from the first NCCL WARN."

// explain builds the cause of a failed call from its result code, NCCL's name for that code, and NCCL's recent warnings, oldest first.
func explain(failure string, result int, name string, warnings []string) *spec.Cause {
	name, _, _ = strings.Cut(name, " (run with") // drop NCCL's hint to rerun with NCCL_DEBUG: we already have that log
	warnings = slices.DeleteFunc(warnings, func(w string) bool { return w == "" })
	var lines []string
	for _, warning := range warnings {
		lines = append(lines, "NCCL WARN "+warning)
	}
	if result == remoteError {
		lines = append(lines, "ncclRemoteError: remote process exited or there was a network error")
	}
	cause := &spec.Cause{Code: spec.CauseExit, Evidence: fmt.Sprintf("%s: %s", failure, name), Advice: debugAdvice}
	code, advice, decisive := verdict.ExplainBuiltIn(lines...)
	if decisive >= 0 {
		cause.Code = code
		cause.Advice = advice
	}
	if decisive < 0 || decisive == len(warnings) {
		decisive = len(warnings) - 1
	}
	if decisive >= 0 {
		cause.Evidence += ": " + warnings[decisive]
	}
	return cause
}
