package slurm

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// mayDiffer is every variable that a process may see differently under the two schedulers.
var mayDiffer = regexp.MustCompile(`^(` + strings.Join([]string{
	// Slurm's daemons, plugins and srun talk to each other through these.
	`SLURM_(CONF|WORKING_CLUSTER|NODE_ALIASES|PRIO_PROCESS|UMASK|TOPOLOGY_ADDR.*|SRUN_COMM_PORT|STEP_LAUNCHER_PORT|.*_PACK_GROUP_0)`,
	`SLURMD_TRES_BIND|SRUN_DEBUG`,
	// These are never the same twice.
	`SLURM_TASK_PID|SHLVL|_|TEST_MACHINE`,
	// Slurm has had these only since 23.02.
	`SLURM_JOB_(START|END)_TIME`,
	// Ringside binds no task to cores, and puts its srun first.
	`SLURM_CPU_BIND.*|PATH`,
	// This one is the test's own.
	`PROGRAMS`,
}, "|") + `)$`)

// telling has the variables that a script would misread if only Ringside set them.
var telling = regexp.MustCompile(`^(SLURM|MASTER_|TORCHELASTIC_|PET_|CUDA_VISIBLE_DEVICES|(\w+_)?WORLD_SIZE|(LOCAL_|NODE_|GROUP_)?RANK$)`)

// messages are the lines in which a scheduler speaks. Their words are its own, and its warnings vary with its release.
var messages = regexp.MustCompile(`(?m)^( *\d+: )?(srun|slurmstepd[\w-]*|ringside): .*\n`)

// wantSameJobs compares what sbatch printed, how jobs ended, where each process ran and with which variables, and the names of new files.
// unequal has the variables that may differ for these jobs alone.
func wantSameJobs(t *testing.T, got, slurm outcome, unequal ...string) {
	t.Helper()
	ids := idReplacer(got, slurm)
	if want := ids.Replace(slurm.printed); got.printed != want {
		t.Errorf("the submission printed %q, and under Slurm %q", got.printed, want)
	}
	if got.code != slurm.code {
		t.Errorf("the submission exited with %d, and under Slurm with %d", got.code, slurm.code)
	}
	if !maps.Equal(ends(got), ends(slurm)) {
		t.Errorf("the jobs ended with %q, and under Slurm with %q", ends(got), ends(slurm))
	}
	wantSameNames(t, "process", got.processes, slurm.processes)
	for _, name := range slices.Sorted(maps.Keys(slurm.processes)) {
		if env, ran := got.processes[name]; ran {
			wantSameVariables(t, name, env, replaced(ids, slurm.processes[name]), unequal)
		}
	}
	wantSameNames(t, "file", got.files, replaced(ids, slurm.files))
}

// wantSameText compares the lines of new files. Tasks write side by side, so their order does not count.
func wantSameText(t *testing.T, got, slurm outcome) {
	t.Helper()
	for name, want := range replaced(idReplacer(got, slurm), slurm.files) {
		if text, written := got.files[name]; written && !slices.Equal(sortedLines(text), sortedLines(want)) {
			t.Errorf("%s has:\n%s\nand under Slurm:\n%s", name, text, want)
		}
	}
}

func sortedLines(text string) []string {
	return slices.Sorted(strings.Lines(messages.ReplaceAllString(text, "")))
}

// wantSameVariables lets Ringside add variables of its own. An empty one counts as unset.
func wantSameVariables(t *testing.T, process string, got, slurm map[string]string, unequal []string) {
	t.Helper()
	names := maps.Clone(slurm)
	for name := range got {
		if telling.MatchString(name) {
			names[name] = ""
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if got[name] != slurm[name] && !mayDiffer.MatchString(name) && !slices.Contains(unequal, name) {
			t.Errorf("%s has %s=%q, and under Slurm %q", process, name, got[name], slurm[name])
		}
	}
}

func wantSameNames[T any](t *testing.T, kind string, got, slurm map[string]T) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(got)) {
		if _, found := slurm[name]; !found {
			t.Errorf("only Ringside has the %s %q", kind, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(slurm)) {
		if _, found := got[name]; !found {
			t.Errorf("only Slurm has the %s %q", kind, name)
		}
	}
}

func ends(o outcome) map[string]string {
	ends := map[string]string{}
	for _, j := range o.jobs {
		ends[j.name] = j.end
	}
	return ends
}

// idReplacer turns the ids of Slurm's jobs and arrays into those of Ringside's.
func idReplacer(got, slurm outcome) *strings.Replacer {
	var pairs []string
	for _, theirs := range slurm.jobs {
		for _, ours := range got.jobs {
			switch {
			case ours.name != theirs.name:
			case theirs.arrayID != "":
				pairs = append(pairs, theirs.arrayID, ours.arrayID)
			default:
				pairs = append(pairs, theirs.id, ours.id)
			}
		}
	}
	return strings.NewReplacer(pairs...)
}

func replaced(ids *strings.Replacer, texts map[string]string) map[string]string {
	result := map[string]string{}
	for name, text := range texts {
		result[ids.Replace(name)] = ids.Replace(text)
	}
	return result
}
