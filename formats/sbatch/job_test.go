package sbatch

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"ringside/spec"
)

const script = `#!/bin/bash
# A comment, and then a blank line.

#SBATCH -N2 --ntasks-per-n 4   # of each node; don't change
#SBATCH	--job-name="a b#c" --comment='x "y"'\ z
##SBATCH --time=1
# SBATCH --time=2
#SBATCH --mem=1G --mail-type=END
  #SBATCH --time=3
srun true
#SBATCH --time=4
`

func mustRead(t *testing.T, request spec.BatchJob) *Job {
	t.Helper()
	job, err := Read(request)
	if err != nil {
		t.Fatal(err)
	}
	return job
}

func TestDirectivesAreReadUpToTheFirstCommand(t *testing.T) {
	job := mustRead(t, spec.BatchJob{File: "a.sh", Script: script})
	got := fmt.Sprintf("%d|%d|%s|%s|%v|%v", job.LeastNodes, job.TasksPerNode, job.Text("job-name"), job.Text("comment"), job.Memory, job.Time)
	if want := `2|4|a b#c|x "y" z|1G|0s`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	wants := []string{"a.sh:8: --mail-type changes nothing", "a.sh:9: an indented", "a.sh:11: #SBATCH lines after the first command"}
	if !slices.EqualFunc(job.Notes, wants, strings.HasPrefix) {
		t.Errorf("got the notes %q, want %q", job.Notes, wants)
	}
}

func TestVariablesOverrideTheScriptAndTheCommandLineOverridesBoth(t *testing.T) {
	job := mustRead(t, spec.BatchJob{
		Script:    "#!/bin/sh\n#SBATCH -t 1 -J script -p script --mem=1G --no-requeue\n",
		Variables: map[string]string{"SBATCH_TIMELIMIT": "2", "SBATCH_JOB_NAME": "variable", "SBATCH_WAIT": "0", "SBATCH_REQUEUE": "yes"},
		Options:   []string{"-Ht3", "--mem-per-cpu", "2G"},
	})
	if job.Time != 3*time.Minute || job.Text("job-name") != "variable" || job.Text("partition") != "script" {
		t.Errorf("got the time %v, the name %q and the partition %q", job.Time, job.Text("job-name"), job.Text("partition"))
	}
	if !job.Has("hold") || job.Has("wait") || job.NoRequeue || job.MemoryPer != PerCPU {
		t.Errorf("got %+v, want it held, requeueable, not waited for, and with memory for each core", job)
	}
}

func TestEveryFaultIsNamedWithItsLine(t *testing.T) {
	_, err := Read(spec.BatchJob{File: "a.sh", Options: []string{"--gpus=x"}, Variables: map[string]string{"SBATCH_SIGNAL": "STOP"}, Script: `#!/bin/sh
#SBATCH --nodez=2
#SBATCH --begin=now+1hour
#SBATCH --time=$T
#SBATCH --job-name=my job
#SBATCH --ntasks-per=2
#SBATCH -J "open
#SBATCH --nodes
#SBATCH hetjob
#SBATCH --hold=yes
#SBATCH –nodes=2
`})
	invalid, _ := errors.AsType[spec.Invalid](err)
	wants := []string{
		`a.sh:2: "--nodez" is an unknown option; did you mean --nodes?`, "a.sh:3: --begin is not supported", "no shell expands", `a.sh:5: "job" is not an option`,
		"a.sh:6: --ntasks-per is ambiguous", `a.sh:7: the line has a " that`, "a.sh:8: --nodes needs a value", "a.sh:9: hetjob is not supported",
		"a.sh:10: --hold takes no value", `a.sh:11: "–nodes=2" is not an option`, `SBATCH_SIGNAL: --signal "STOP"`, `sbatch: --gpus "x"`,
	}
	if !slices.EqualFunc(strings.Split(invalid.Error(), "\n"), wants, strings.Contains) {
		t.Errorf("got\n%v\nwant\n%s", err, strings.Join(wants, "\n"))
	}
}

func TestAScriptIsTheSameHoweverItWasSaved(t *testing.T) {
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(script)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, saved := range map[string]string{
		"CRLF": strings.ReplaceAll(script, "\n", "\r\n"), "CR": strings.ReplaceAll(script, "\n", "\r"), "BOM": "\uFEFF" + script, "UTF-16": string(wide),
	} {
		if got, err := ReadScript(strings.NewReader(saved)); err != nil || got != script {
			t.Errorf("%s: got %q and the error %v", name, got, err)
		}
	}
	check(t, func(saved string) (string, error) { return ReadScript(strings.NewReader(saved)) }, map[string]string{
		"# caf\xe9\nprintf 'a\rb\u00a0'\n": "# caf?\nprintf 'a\rb\u00a0'\n", "true\necho caf\xe9": "!line 2: the line is not UTF-8", "\x7fELF\x00": "!holds a NUL",
	})
	if _, err := ReadScript(strings.NewReader(strings.Repeat("#", MaxScriptBytes+1))); err == nil {
		t.Error("a script over the limit was read")
	}
}

func TestCredentialsAndAnOuterJobsVariablesStayBehind(t *testing.T) {
	submitter := map[string]string{
		"KEPT": "a\nb", "BASH_FUNC_module%%": "() { :; }", "MASTER_PORT": "1", "RINGSIDE_NCCL_LIBRARY": "/lib",
		"RINGSIDE_ADMIN_TOKEN": "the-admins", "COPY": "the-admins", "HEADER": "Bearer the-callers", "OTHER": "rs_ABCDEFGHIJKLMNOPQRSTUVWXYZ", "RINGSIDE_DB": "postgres://",
		"CUDA_VISIBLE_DEVICES": "3", "SLURM_NTASKS": "8", "RANK": "1", "PWD": "/",
	}
	job := mustRead(t, spec.BatchJob{Options: []string{"--wrap=true", "--export=ALL,STATED=the-callers,SLURM_CPU_BIND=none"}})
	names := func() string { return fmt.Sprint(slices.Sorted(maps.Keys(job.Environment(submitter, "the-callers")))) }
	if got, want := names(), "[BASH_FUNC_module%% KEPT MASTER_PORT RINGSIDE_NCCL_LIBRARY SLURM_CPU_BIND]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	submitter["RINGSIDE_RUN_ID"] = "7"
	if got := names(); strings.Contains(got, "MASTER_PORT") {
		t.Errorf("a job's port went along: %s", got)
	}
}

func TestAJobThatSubmitsAnotherPassesOnNothingOfItsAttempt(t *testing.T) {
	const folder = "/data/shares/7-1-abcdefghij"
	task := map[string]string{
		"RINGSIDE_SHARE": "WORKER/7-1-abcdefghij", "RINGSIDE_TASK": "1", "RINGSIDE_TASK_RANK": "0", "EMPTY": "",
		"PATH": folder + "/bin/.:/usr/bin", "PYTHONPATH": folder + "/python", "TORCH_FR_DUMP_TEMP_FILE": folder + "/artifacts/dump",
	}
	got := mustRead(t, spec.BatchJob{Options: []string{"--wrap=true"}}).Environment(task)
	if want := map[string]string{"EMPTY": "", "PATH": "/usr/bin"}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNoTwoOptionsShareANameOrALetter(t *testing.T) {
	for i := range Options {
		option := &Options[i]
		if Options.Named(option.Name) != option || option.Short != 0 && Options.lettered(option.Short) != option {
			t.Errorf("--%s is hidden by an earlier option", option.Name)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(script), "--array=0-3%2 -d afterok:1_2 --export=ALL,A='1,2' -C a|b --gres=gpu:a:1 --signal=B:USR1@1 -t 1-2:3")
	f.Add([]byte("\xff\xfe#\x00"), "-- -")
	f.Fuzz(func(t *testing.T, saved []byte, options string) {
		text, err := ReadScript(bytes.NewReader(saved))
		if err != nil {
			return
		}
		if !utf8.ValidString(text) || strings.Contains(text, "\r\n") {
			t.Fatalf("the script became %q", text)
		}
		job, err := Read(spec.BatchJob{Script: text, Options: strings.Fields(options)})
		if invalid, _ := errors.AsType[spec.Invalid](err); (job == nil) != (len(invalid) > 0) {
			t.Fatalf("got the job %v and the error %v", job, err)
		}
		if job != nil && (job.Time < 0 || job.Memory < 0 || job.LeastNodes > job.MostNodes || len(job.Array.Indexes) > spec.MaxGroupRuns) {
			t.Fatalf("got %+v", job)
		}
	})
}
