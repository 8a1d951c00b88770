package probe_test

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ringside/wire"
)

// The script prints its losses to the last bit, what torch.compile made, digests of saved models and whether models were freed.
func TestScriptPrintsTheSameWithAndWithoutTheProbe(t *testing.T) {
	withEachPython(t, func(t *testing.T, python string) {
		stdout, stderr := runScript(t, nil, python, "unaffected.py")
		run := observe(t, python, "unaffected.py")
		if !bytes.Equal(run.stdout, stdout) {
			t.Errorf("with the probe it printed\n%s\nand without it\n%s", run.stdout, stdout)
		}
		if !slices.Equal(messages(run.stderr), messages(stderr)) {
			t.Errorf("with the probe its stderr was\n%s\nand without it\n%s", run.stderr, stderr)
		}
		if bytes.Contains(stdout, []byte("freed False")) {
			t.Errorf("a model stayed alive without the probe, so the probe's part in that is not tested:\n%s", stdout)
		}
		if !slices.ContainsFunc(run.states, func(s wire.ProbeState) bool { return s.WorldRank == 1 && s.CheckedStep > 0 }) {
			t.Error("the probe checked no step of rank 1")
		}
	})
}

// The script's own tests cover signal handlers, pickling, other GPUs than the model's, and an optimizer for each parameter.
func TestTheProbeHasNoHiddenSideEffects(t *testing.T) {
	withEachPython(t, func(t *testing.T, python string) {
		observe(t, python, "side_effects.py")
	})
}

// messages drops what differs between equal runs: times, pids, and the order of ranks' lines.
func messages(stderr []byte) []string {
	text := regexp.MustCompile(` *\d+`).ReplaceAllString(string(stderr), "")
	return slices.Sorted(strings.Lines(text))
}
