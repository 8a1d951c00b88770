package spec_test

import (
	"io/fs"
	"regexp"
	"slices"
	"testing"

	"ringside/examples"
	"ringside/spec"
)

func fieldsOf(faults spec.Invalid) []string {
	var fields []string
	for _, fault := range faults {
		fields = append(fields, fault.Field)
	}
	return fields
}

func TestKeysThatDisagreeAreReportedBesideThoseThatCannotBeRead(t *testing.T) {
	for text, want := range map[string][]string{
		"kind: bench\nbench: {itres: 3, min_bytes: 2G, max_bytes: 1G}": {"bench.itres", "bench.min_bytes"},
		"kind: command\ncolour: red\npriority: high":                   {"colour", "priority", "command"},
		"kind: train\nnodes: x\ntrain: {model: bert, resume: a/b}":     {"nodes", "train.resume"},
	} {
		if got := fieldsOf(spec.ReadDraft([]byte(text)).Faults); !slices.Equal(got, want) {
			t.Errorf("%q has faults at %v, want %v", text, got, want)
		}
	}
}

// interlocked are valid specs in which one key is allowed only by another.
var interlocked = []string{
	"kind: bench\nnodes: 2\nranks_per_node: 2\ncomm: {hierarchical: true, group_size: 4}\nbench: {collective: ring, root: 3, min_bytes: 8, max_bytes: 1T, factor: 2}",
	"kind: bench\nhosts: [a, b]\nhost_slots: [1, 2]\nbench: {root: 2, min_bytes: 1G, max_bytes: 64G, step_bytes: 1G}",
	"kind: train\nrequeue: true\ntrain: {model: resnet18, steps: 900, checkpoint_every: 5, config: {width: 4}, inject: {step: 800, fault: crash}, " +
		"optimizer: {name: sgd, momentum: 0.9}, schedule: {name: warmup_linear, warmup_steps: 3}, loss_scale: {initial: 0.5, min: 0.1}}",
	"kind: train\ntrain: {model: bert, config: {hidden_size: 30, num_attention_heads: 3}, data: {path: /a}, eval: {path: /b}}",
	"kind: command\nnodes: 2\nlaunch: per_node\ncommand: torchrun a.py\nimage: /a.sif\nmounts: [/data]\npreflight: true\ndiagnose: {inject_wrong: 1}",
	"kind: command\ncommand: a\nworkdir: /a\nprofiles: [mindspore]\nkeep: [b]\nmatrix: {A: [1]}\nmax_parallel: 2\nrequires: [{dir: /a}]",
	"kind: command\ncommand: srun a\nnodes: 2\nslurm: {ntasks: 4, ntasks_per_node: 2, signal_batch: true}\nsignal: {name: USR1, before: 1s}\ntimeout: 5s",
}

// soundSpecs are the interlocked ones, and the examples that are one spec.
func soundSpecs(t *testing.T) []string {
	t.Helper()
	texts := slices.Clone(interlocked)
	names, err := fs.Glob(examples.Specs, "*.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range names {
		text, err := examples.Specs.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		if len(spec.ReadSuiteDraft(text).Documents) == 1 {
			texts = append(texts, string(text))
		}
	}
	return texts
}

var keyAndValue = regexp.MustCompile(`(\w+): ([\w./-]+\b)?`)

func TestOneMistakeGivesOneFault(t *testing.T) {
	refused := 0
	for _, text := range soundSpecs(t) {
		parse(t, text)
		for _, at := range keyAndValue.FindAllStringSubmatchIndex(text, -1) {
			mistakes := []string{text[:at[3]] + "x" + text[at[3]:]}
			if at[4] >= 0 {
				mistakes = append(mistakes, text[:at[4]]+"[[]]"+text[at[5]:])
			}
			for _, mistake := range mistakes {
				faults := spec.ReadDraft([]byte(mistake)).Faults
				refused += len(faults)
				if len(faults) > 1 {
					t.Errorf("%s\nhas more than one fault:\n%v", mistake, faults)
				}
			}
		}
	}
	if refused < 200 {
		t.Errorf("only %d mistakes were refused, want 200 or more", refused)
	}
}

// The checks of how keys fit together also run on specs that were only partly read.
func TestAnyValueOfAnyKeyCanBeCheckedBesideAnUnknownKey(t *testing.T) {
	values := []string{"0", "-1", "~", "x", "{}", "[]", "[0, ~, x]", "{a: ~}", "9223372036854775807"}
	anyValue := regexp.MustCompile(`: ([\w./-]+\b|\[[^][]*\]|\{[^{}]*\})`)
	for _, sound := range soundSpecs(t) {
		text := "colour: red\n" + sound
		for _, at := range anyValue.FindAllStringSubmatchIndex(text, -1) {
			for _, value := range values {
				mistake := text[:at[2]] + value + text[at[3]:]
				draft := spec.ReadSuiteDraft([]byte(mistake))
				if len(draft.Faults) == 0 {
					t.Errorf("%s\nhas no fault", mistake)
				}
				if suite, _ := spec.DraftSuite(draft.Documents); len(suite.Stages) != len(draft.Documents) {
					t.Errorf("%s\nhas %d stages, want %d", mistake, len(suite.Stages), len(draft.Documents))
				}
			}
		}
	}
}
