package spec

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

// validate checks what no single key's tags can: how keys fit together.
func (s *Spec) validate(p *problems) {
	if strings.ContainsFunc(s.Name, unicode.IsControl) {
		p.add("name", "holds a control character; use printable text on one line")
	}
	validateTags(p, "tags", s.Tags)
	s.validateHosts(p)
	s.validateBlocks(p)
	s.validateExpect(p)
	s.validatePatterns(p)
	s.validateDiagnose(p)
	s.validateRequeue(p)
	s.validateMatrix(p)
	if s.Signal != nil {
		s.Signal.validate(p, s.Timeout)
	}
	for i, r := range s.Requires {
		if (r.Dir == "") == (r.File == "") {
			p.add(fmt.Sprintf("requires[%d]", i), "must have either dir or file, as in {dir: /data/coco}")
		}
	}
	for i, name := range s.Secrets {
		if !ValidSecretName(name) {
			p.add(fmt.Sprintf("secrets[%d]", i), "is not a secret's name; use %s, and store the value with `ringside secret set`", SecretNameRule)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r == '=' || isBlank(r) }) {
			p.add("env."+name, "is not a variable's name; write NAME: value")
		}
	}
	for _, in := range s.Inputs() {
		if strings.HasPrefix(string(*in.Path), BlobPrefix) && !in.Path.IsBlob() {
			p.add(in.Field, "is not a blob reference; use the ref that POST /api/v1/blobs returned")
		}
	}
	if s.Ranks() > MaxRanks {
		p.add("nodes", "%d with %d ranks each makes %d ranks; use at most %d", s.Nodes, s.RanksPerNode, s.Ranks(), MaxRanks)
		return
	}
	s.validateSize(p)
	s.validateResources(p)
	if s.BuiltIn() {
		s.Comm.validate(p, s.Ranks())
	} else {
		s.validateLaunch(p)
		s.validateSlurm(p)
		s.validateShell(p)
		s.validateKeep(p)
		s.validateProbe(p)
		s.validateTensorBoard(p)
		s.validateImage(p)
	}
	if s.Kind == KindBench {
		s.Bench.validate(p, s.Ranks())
	}
	if s.Trains() && s.Train != nil {
		s.Train.validate(p, s)
	}
}

func (s *Spec) validateProbe(p *problems) {
	if s.HangTimeout > 0 && !s.Probed() {
		p.add("hang_timeout", "needs the probe, which sees the ranks wait; remove probe: false, or use stall_timeout")
	}
	if s.OnStraggler == StragglerReplace && !s.Probed() {
		p.add("on_straggler", "needs the probe, which times the ranks; remove probe: false, or use warn")
	}
}

// validateBlocks checks that the spec has its own kind's keys and no other's.
func (s *Spec) validateBlocks(p *problems) {
	for _, key := range []struct {
		name  string
		given bool
		kinds []string
	}{
		{"bench", s.Bench != nil, []string{"bench"}},
		{"train", s.Train != nil, []string{"train", "parity"}},
		{"comm", s.Comm != nil, []string{"bench", "train", "parity", "diagnose"}},
		{"requeue", s.Requeue, []string{"command", "train"}},
		{"signal", s.Signal != nil, []string{"command"}},
		{"command", !s.Command.IsZero(), []string{"command"}},
		{"launch", s.Launch != "", []string{"command"}},
		{"shell", s.Shell != nil, []string{"command"}},
		{"wrapper", len(s.Wrapper) > 0, []string{"command"}},
		{"image", s.Image != "", []string{"command"}},
		{"mounts", len(s.Mounts) > 0, []string{"command"}},
		{"image_login", s.ImageLogin != "", []string{"command"}},
		{"profiles", len(s.Profiles) > 0, []string{"command"}},
		{"slurm", s.Slurm != nil, []string{"command"}},
		{"workdir", s.Workdir != "", []string{"command"}},
		{"keep", s.Keep != nil, []string{"command"}},
		{"readers_per_node", s.ReadersPerNode > 0, []string{"command"}},
		{"metrics_pattern", s.MetricsPattern != "", []string{"command"}},
		{"extra_metrics_pattern", s.ExtraPattern != "", []string{"command"}},
		{"tensorboard", s.TensorBoard != nil, []string{"command"}},
		{"probe", s.Probe != nil, []string{"command"}},
		{"on_straggler", s.OnStraggler == StragglerReplace, []string{"command", "train", "parity"}},
		{"hang_timeout", s.HangTimeout > 0, []string{"command"}},
	} {
		if key.given && !slices.Contains(key.kinds, string(s.Kind)) {
			p.add(key.name, "belongs to kind %s, and this run's kind is %s; remove it, or change the kind", orList(key.kinds), s.Kind)
		}
	}
	if s.BuiltIn() && (s.Device == DeviceROCm || s.Device == DeviceAscend) {
		p.add("device", "%s is for commands; built-in runs use cuda or cpu", s.Device)
	}
	if s.Trains() && s.Train == nil {
		p.add("train", "is required for kind %s; add train: {model: repeated_mlp}", s.Kind)
	}
	if s.Kind == KindCommand && strings.TrimSpace(s.Command.Script) == "" && (len(s.Command.Args) == 0 || s.Command.Args[0] == "") {
		p.add("command", "is required for kind command; add one such as command: [python, train.py]")
	}
}
