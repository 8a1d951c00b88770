package spec_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"ringside/spec"
)

const someCommand = "kind: command\ncommand: x\n"

func TestASignalIsNamedAsInSlurm(t *testing.T) {
	for _, name := range []string{"USR1", "SIGUSR1", "usr1", "10"} {
		signal := parse(t, someCommand+"signal: {name: "+name+"}").Signal
		if signal.Name != "USR1" || *signal.Before != spec.Duration(time.Minute) {
			t.Errorf("%s is %s, %v before; want USR1, 1m before", name, signal.Name, *signal.Before)
		}
	}
}

func TestExcludeExpandsSlurmsRanges(t *testing.T) {
	got := parse(t, someCommand+`exclude: [a, "node-[1-2,7],gpu[09-10]", "r[1-2]n[3]"]`).Exclude
	want := []string{"a", "node-1", "node-2", "node-7", "gpu09", "gpu10", "r1n3", "r2n3"}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestABadSignalRequeueOrExcludeIsRefusedByLine(t *testing.T) {
	wantFaults(t, map[string]string{
		someCommand + "signal:\n  name: KILL":                            `4:3: signal.name "KILL" is a signal that no program can handle`,
		someCommand + "signal: {name: sigstop}":                          "no program can handle",
		someCommand + "signal: {name: USR3}":                             "is not a supported signal; use USR1",
		someCommand + "signal: {before: 1m}":                             "signal.name is required",
		someCommand + "signal: {name: USR1, before: 0s}":                 "leaves no time to save",
		someCommand + "timeout: 2m\nsignal:\n  name: USR1\n  before: 2m": "6:3: signal.before is 2m, and must be less than the timeout of 2m",
		"kind: bench\nsignal: {name: USR1}":                              "2:1: signal belongs to kind command",
		"kind: bench\nrequeue: true":                                     "2:1: requeue belongs to kind command or train",
		"kind: train\ntrain: {model: repeated_mlp}\nrequeue: true":       "3:1: requeue needs checkpoints",
		someCommand + "hosts: [n2]\nexclude:\n- a\n- n[1-3]":             "6:3: exclude[1] rules out n2, which hosts asks for",
		someCommand + "exclude: ['n[3-1]']":                              "has a range that cannot be read",
		someCommand + "exclude: ['n[1-3']":                               "has a range that cannot be read",
		someCommand + "exclude: ['n*']":                                  "is not a node's name",
		someCommand + "exclude: ['a,']":                                  "is not a node's name",
		someCommand + "exclude: ['n[0-4000000000]x[0-4000000000]']":      "past 4096 names",
		someCommand + "exclude: [n" + strings.Repeat(",n", 4096) + "]":   "past 4096 names",
	})
}
