package spec

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// Limits on one group.
const (
	MaxGroupRuns = 10_000
	// MaxGroupBytes bounds the specs of all its runs, as JSON.
	MaxGroupBytes = 32 << 20
)

const maxNameRunes = 200

// rankVariables are set for each rank, over whatever a spec says.
var rankVariables = []string{
	"RANK", "LOCAL_RANK", "NODE_RANK", "GROUP_RANK", "ROLE_RANK",
	"WORLD_SIZE", "LOCAL_WORLD_SIZE", "GROUP_WORLD_SIZE", "ROLE_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT",
	"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ASCEND_RT_VISIBLE_DEVICES",
	"RINGSIDE_RUN_ID", "RINGSIDE_ATTEMPT", "RINGSIDE_NODE",
}

// Runs is how many runs the spec stands for. Any number past the limit is given as MaxGroupRuns + 1.
func (s *Spec) Runs() int {
	runs := 1
	for _, values := range s.Matrix {
		runs = min(runs*len(values), MaxGroupRuns+1)
	}
	return runs
}

// Combination returns the spec and the parameters of one of the spec's runs, counted from 0.
// Names go in alphabetical order, and the last one's value changes fastest.
func (s *Spec) Combination(index int) (Spec, map[string]string) {
	if len(s.Matrix) == 0 {
		return *s, nil
	}
	parameters := make(map[string]string, len(s.Matrix))
	names := slices.Sorted(maps.Keys(s.Matrix))
	rest := index
	for _, name := range slices.Backward(names) {
		values := s.Matrix[name]
		parameters[name] = values[rest%len(values)]
		rest /= len(values)
	}
	run := s.with(parameters)
	run.Name = combinationName(s.Name, names, parameters, index)
	if name, fits := s.arrayTaskName(parameters); fits {
		run.Name = name
	}
	return run, parameters
}

// with is the spec with parameters in the place of its matrix.
func (s *Spec) with(parameters map[string]string) Spec {
	run := *s
	run.Matrix = nil
	run.MaxParallel = 0
	run.Env = maps.Clone(parameters)
	maps.Copy(run.Env, s.Env)
	return run
}

// combinationName is like "train LR=0.1 SEED=2". If that is too long or could be another run's too, it ends in the run's number.
func combinationName(base string, names []string, parameters map[string]string, index int) string {
	words := []string{base}
	distinct := true
	for _, name := range names {
		value := parameters[name]
		if strings.ContainsFunc(value, isBlank) {
			distinct = false
			value = strings.Join(strings.FieldsFunc(value, isBlank), " ")
		}
		words = append(words, name+"="+value)
	}
	name := strings.Join(words, " ")
	if distinct && utf8.RuneCountInString(name) <= maxNameRunes {
		return name
	}
	number := fmt.Sprintf(" #%d", index+1)
	room := maxNameRunes - len(number)
	if runes := []rune(name); len(runes) > room {
		name = string(runes[:room-1]) + "…"
	}
	return name + number
}

// largestRun is the spec with the longest value of each name of its matrix.
func (s *Spec) largestRun() Spec {
	if len(s.Matrix) == 0 {
		return *s
	}
	longest := map[string]string{}
	for name, values := range s.Matrix {
		for _, value := range values {
			if len(value) >= len(longest[name]) {
				longest[name] = value
			}
		}
	}
	return s.with(longest)
}

// RunBytes is the size of the specs of all the spec's runs as JSON, less what the parameters add to their names. It expands nothing.
func (s *Spec) RunBytes() int {
	common := s.with(map[string]string{})
	runs := s.Runs()
	total := runs * jsonBytes(common)
	for name, values := range s.Matrix {
		total += runs * len(`"":`+name)
		total += runs / len(values) * jsonBytes(values)
	}
	return total
}

func jsonBytes(value any) int {
	encoded, _ := json.Marshal(value) // specs always encode
	return len(encoded)
}

func (s *Spec) validateMatrix(p *problems) {
	if s.Matrix == nil {
		if s.MaxParallel > 0 {
			p.add("max_parallel", "limits the runs of a matrix, and this spec has none; add matrix, or remove it")
		}
		return
	}
	if len(s.Matrix) == 0 {
		p.add("matrix", "is empty; give each variable its values, as in {LR: [0.1, 0.01]}")
	}
	secrets := slices.Sorted(slices.Values(s.Secrets))
	for _, name := range slices.Sorted(maps.Keys(s.Matrix)) {
		s.validateMatrixName(p, name, secrets)
		validateMatrixValues(p, "matrix."+name, s.Matrix[name])
	}
	if s.Runs() > MaxGroupRuns {
		p.add("matrix", "makes %s runs, over the limit of %d in a group; split it", s.describeCombinations(), MaxGroupRuns)
	}
}

func (s *Spec) validateMatrixName(p *problems, name string, sortedSecrets []string) {
	field := "matrix." + name
	_, inEnv := s.Env[name]
	_, isSecret := slices.BinarySearch(sortedSecrets, name)
	switch {
	case !ValidSecretName(name):
		p.add(field, "is not a variable's name; use letters, digits and underscores, as in LEARNING_RATE")
	case slices.Contains(rankVariables, name):
		p.add(field, "is a variable that Ringside sets for each rank; use another name")
	case inEnv:
		p.add(field, "is also in env; remove one")
	case isSecret:
		p.add(field, "is also in secrets; remove one")
	}
}

func validateMatrixValues(p *problems, field string, values []string) {
	if len(values) == 0 {
		p.add(field, "has no values, so the matrix would have no run; give it some, or remove it")
	}
	seen := map[string]bool{}
	for i, value := range values {
		if seen[value] {
			p.add(fmt.Sprintf("%s[%d]", field, i), "repeats %.60q; to repeat runs, add a name such as TRIAL: [1, 2]", value)
			return
		}
		seen[value] = true
	}
}

// describeCombinations counts in floating point, since the number may be past any integer.
func (s *Spec) describeCombinations() string {
	const mostToSpell = 1e15
	runs := 1.0
	for _, values := range s.Matrix {
		runs *= float64(len(values))
	}
	if runs > mostToSpell {
		return "more than 10^15"
	}
	return fmt.Sprintf("%.0f", runs)
}
