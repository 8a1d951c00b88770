package spec_test

import (
	"encoding/json"
	"errors"
	"math"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"ringside/spec"
)

func parse(t *testing.T, text string, overrides ...spec.Override) spec.Spec {
	t.Helper()
	doc, err := spec.Parse([]byte(text), overrides...)
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return doc.Spec
}

// wantFaults checks that each spec's error holds its text.
func wantFaults(t *testing.T, faults map[string]string) {
	t.Helper()
	for text, want := range faults {
		_, err := spec.Parse([]byte(text))
		invalid, _ := errors.AsType[spec.Invalid](err)
		if got := invalid.In("job.yaml"); !strings.Contains(got, want) {
			t.Errorf("%.200q\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestAnInvalidSpecGetsItsFieldLineAndFix(t *testing.T) {
	wantFaults(t, map[string]string{
		"":                          "the spec is empty",
		"- a":                       "job.yaml:1:1: the spec is a list",
		"nodes: 2":                  "kind is required; set it to bench",
		"kind: bnech":               `job.yaml:1:1: kind "bnech" is not supported; did you mean bench?`,
		"kind: bench\nnode: 2":      "job.yaml:2:1: node is not a known key; did you mean nodes?",
		"kind: bench\niters: 2":     "did you mean bench.iters?",
		"kind: bench\nnodes: 1.5":   `job.yaml:2:1: nodes "1.5" is not a whole number`,
		"kind: bench\nnodes: 0":     "is too small; use at least 1",
		"kind: bench\nnodes: [1]":   "nodes is a list; it must be a single value",
		"kind: bench\ntimeout: 10":  "such as 90s",
		"kind: bench\nkind: train":  "job.yaml:2:1: kind is already given on line 1",
		"kind: bench\nenv:\n\tA: b": "indent with spaces, not tabs",
		"kind: bench\ncommand: ls":  "job.yaml:2:1: command belongs to kind command",
		"kind: command":             "command is required",
		"kind: train":               "train is required",
		"kind: bench\nname: \xff":   "job.yaml:2:7: byte 0xff is not UTF-8",

		"kind: command\ncommand: x\nslurm: {args: [\"a\\0\"]}":      `slurm.args[0] "a\x00" holds a NUL character`,
		"kind: bench\n---\nkind: bench":                             "job.yaml:3:1: a second document",
		"kind: bench\nhosts: [a, a]":                                "hosts[1] repeats a",
		"kind: bench\nnodes: 3\nhosts: [a, b]":                      "nodes is 3 but hosts names 2",
		"kind: bench\nbench: {min_bytes: 2G, max_bytes: 1G}":        "bench.min_bytes 2G is more than max_bytes, 1G",
		"kind: bench\nbench: {min_bytes: 8, max_bytes: 1T}":         "set factor: 2",
		"kind: bench\nbench: {max_bytes: lots}":                     "is not a size",
		"kind: bench\nbench: {collective: ring}":                    "the run has one",
		"kind: bench\nnodes: 16\ncomm:\n  group_size: 3":            "job.yaml:4:3: comm.group_size 3 does not divide 16 ranks; use 2, 4 or 8",
		"kind: bench\nnodes: 4\ncomm: {hierarchical: true}":         "leaves nothing to group",
		"kind: train\ntrain: {model: repeated_mlp, init: sha256:1}": "train.init is not a blob reference",
		"{\n\t\"kind\": \"bench\",\n\t\"nodez\": 2\n}":              "job.yaml:3:2: nodez is not a known key; did you mean nodes?",
		"{\n\"kind\": \"bench\"\n\"nodes\": 2}":                     "job.yaml:3:1: not valid JSON",
		"kind: bench\nenv: &a {<<: *a}":                             "job.yaml:2:",
		"#" + strings.Repeat("x", spec.MaxDocumentBytes):            "larger than 1048576 bytes",
	})
}

func TestTheProbesKeysAreForCommandsThatHaveIt(t *testing.T) {
	wantFaults(t, map[string]string{
		"kind: bench\nprobe: true":                                  "job.yaml:2:1: probe belongs to kind command",
		"kind: bench\nhang_timeout: 1m":                             "job.yaml:2:1: hang_timeout belongs to kind command",
		"kind: command\ncommand: x\nprobe: false\nhang_timeout: 1m": "job.yaml:4:1: hang_timeout needs the probe",
	})
}

func TestEveryFaultIsReportedAtOnce(t *testing.T) {
	_, err := spec.Parse([]byte("kind: bench\nnodes: x\nbench:\n  itres: 3\n"))
	if invalid, _ := errors.AsType[spec.Invalid](err); len(invalid) != 2 || invalid[0].Field != "nodes" || invalid[1].Field != "bench.itres" || invalid[1].Line != 4 {
		t.Errorf("got %#v", invalid)
	}
}

func TestASpecReadsAlikeHoweverItWasSaved(t *testing.T) {
	const (
		yamlText = "kind: command\nnodes: 2\nenv: {VERSION: 1.10, FLAG: yes}\ncommand: |\n  echo é\n  true\n"
		jsonText = "{\n\t\"kind\":\t\"command\",\n\t\"nodes\": 2,\n\t\"env\": {\"VERSION\": 1.10, \"FLAG\": \"yes\"},\n\t\"command\": \"echo \\u00e9\\ntrue\\n\"\n}\n"
	)
	want := parse(t, yamlText)
	if want.Env["VERSION"] != "1.10" || want.Env["FLAG"] != "yes" || want.Command.Script != "echo é\ntrue\n" {
		t.Fatalf("read %+v", want)
	}
	for _, text := range []string{yamlText, jsonText} {
		crlf := strings.ReplaceAll(text, "\n", "\r\n")
		var wide []byte
		for _, unit := range utf16.Encode([]rune("\uFEFF" + crlf)) {
			wide = append(wide, byte(unit), byte(unit>>8))
		}
		for _, saved := range []string{text, crlf, "\uFEFF" + text, "\uFEFF" + crlf, string(wide)} {
			if diff := cmp.Diff(want, parse(t, saved)); diff != "" {
				t.Errorf("%q: %s", saved, diff)
			}
		}
	}
}

func TestASpecWithItsDefaultsReadsBackUnchanged(t *testing.T) {
	for _, text := range []string{
		"kind: bench\nnodes: 4\nranks_per_node: 2\ngrace: 0s\ntimeout: 1d2h\ncomm: {hierarchical: true}\nbench: {warmup: 0, check: false, max_bytes: 1.5G}",
		"kind: train\ntrain: {model: repeated_mlp, seed: 0, optimizer: {lr: 0}}",
		"kind: command\nhosts: [a, b]\ncommand: [echo, '', ~, null]",
	} {
		first := parse(t, text)
		encoded, err := json.Marshal(first)
		if err != nil {
			t.Fatal(err)
		}
		var decoded spec.Spec
		if err := json.Unmarshal(encoded, &decoded); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(first, parse(t, string(encoded))) + cmp.Diff(first, decoded); diff != "" {
			t.Errorf("%s: %s", text, diff)
		}
	}
}

func TestOverridesWinAndAreBlamed(t *testing.T) {
	s := parse(t, "kind: bench\nnodes: 2\nbench: {iters: 5}",
		spec.Override{Key: "nodes", Value: "3"}, spec.Override{Key: "bench.max_bytes", Value: "1G"}, spec.Override{Key: "env.a.b", Value: "x: y", Verbatim: true})
	if s.Nodes != 3 || s.Bench.Iters != 5 || s.Bench.MaxBytes != 1<<30 || s.Env["a.b"] != "x: y" {
		t.Errorf("read %+v and %+v", s, s.Bench)
	}
	_, err := spec.Parse([]byte("kind: bench"), spec.Override{Key: "bench.itres", Value: "3", Origin: "--set"})
	if err == nil || err.Error() != "--set: bench.itres is not a known key; did you mean iters?" {
		t.Errorf("got %v", err)
	}
}

func TestPointsSurviveJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{math.NaN(), math.Inf(1), math.Inf(-1)})).Draw(t, "value")
		want := spec.Point{Step: rapid.Int64Range(0, 1<<53-1).Draw(t, "step"), Value: spec.Float(value)}
		got := spec.Point{}
		encoded, err := json.Marshal(want)
		err = errors.Join(err, json.Unmarshal(encoded, &got))
		if err != nil || got.Step != want.Step || math.Float64bits(float64(got.Value)) != math.Float64bits(value) {
			t.Fatalf("%v became %s and then %v: %v", want, encoded, got, err)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add([]byte("kind: bench\nenv: &a {A: b}\nselector: {<<: *a}\nbench: {max_bytes: 1G, factor: 2}"))
	f.Add([]byte(`{"kind": "command", "command": ["a", 1, null]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, err := spec.Parse(data)
		if invalid, _ := errors.AsType[spec.Invalid](err); err != nil && len(invalid) == 0 {
			t.Errorf("%v is not a fault of the spec", err)
		}
	})
}
