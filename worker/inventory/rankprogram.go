package inventory

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"ringside/spec"
)

const (
	rankProgram = "ringside-cuda"
	// versionTimeout allows for cuInit on a node whose GPUs are asleep.
	versionTimeout = 15 * time.Second
)

var ncclVersion = regexp.MustCompile(`(?m)^nccl (\d+\.\d+\.\d+)\s*$`)

// RankProgram finds ringside-cuda beside executable, or on PATH. Its error is a [*spec.Cause].
func RankProgram(executable string) (string, error) {
	for _, candidate := range []string{filepath.Join(filepath.Dir(executable), rankProgram), rankProgram} {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", noRankProgram(executable)
}

func noRankProgram(executable string) *spec.Cause {
	return &spec.Cause{
		Code:     spec.CauseMissingLibrary,
		Evidence: rankProgram + ", which runs benchmarks and training on GPUs, is neither in " + filepath.Dir(executable) + " nor on PATH",
		Advice:   "Build it as docs/gpu.md says and put it in either place, or ask for device: cpu. Commands run without it.",
	}
}

func (n *Node) checkRankProgram(ctx context.Context, options Options) {
	executable := options.Executable
	if executable == "" {
		executable, _ = os.Executable() // without it, PATH is still searched
	}
	path, err := RankProgram(executable)
	if err != nil {
		cause := noRankProgram(executable)
		n.Health = append(n.Health, spec.Finding{Code: cause.Code, Detail: cause.Evidence, Advice: cause.Advice})
		return
	}
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, "version")
	cmd.Env = options.Env
	cmd.WaitDelay = time.Second
	output, _ := cmd.Output() // if it cannot run, the first rank to try says why
	if m := ncclVersion.FindSubmatch(output); m != nil {
		n.label("nccl_version", string(m[1]))
	}
}
