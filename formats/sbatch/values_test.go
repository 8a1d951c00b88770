package sbatch

import (
	"fmt"
	"strings"
	"testing"
)

// check parses each text. What it wants is the value as printed, or ! and a part of the error.
func check[T any](t *testing.T, parse func(string) (T, error), wants map[string]string) {
	t.Helper()
	for text, want := range wants {
		value, err := parse(text)
		cause, wantsError := strings.CutPrefix(want, "!")
		switch {
		case wantsError && (err == nil || !strings.Contains(err.Error(), cause)):
			t.Errorf("%q: got %v and the error %v, want an error with %q", text, value, err, cause)
		case !wantsError && (err != nil || fmt.Sprint(value) != want):
			t.Errorf("%q: got %v and the error %v, want %s", text, value, err, want)
		}
	}
}

func TestTimesHaveSlurmsSixForms(t *testing.T) {
	check(t, ParseTime, map[string]string{
		"90": "1h30m0s", "1:30": "1m30s", "48:00:00": "48h0m0s", "2-3": "51h0m0s", "2-3:04": "51h4m0s", "0-00:00:05": "5s",
		"0": "0s", "UNLIMITED": "0s", "infinite": "0s",
		"1h": "!not a time", "1:2:3:4": "!not a time", "1-2:3:4:5": "!not a time", "": "!not a time", "-5": "!not a time", "4000000000-0": "!over 9999 days",
	})
}

func TestMemoryIsInMegabytesUnlessItSays(t *testing.T) {
	check(t, ParseMemory, map[string]string{
		"4096": "4G", "64G": "64G", "64gb": "64G", "2T": "2T", "1K": "1M", "0": "0",
		"1.5G": "!whole number", "-1": "!whole number", "999999999999T": "!too large",
	})
}

func TestGresCountsOnlyGPUs(t *testing.T) {
	check(t, func(text string) (string, error) {
		gpus, others, err := ParseGres(text)
		return fmt.Sprint(gpus, others), err
	}, map[string]string{
		"gpu": "{ 1} []", "gpu:4": "{ 4} []", "gpu:0": "{ 0} []", "gpu:a100": "{a100 1} []", "gpu:2080ti": "{2080ti 1} []", "gpu:3090:2": "{3090 2} []",
		"tmp:10G,gres/gpu:v100:8": "{v100 8} [tmp]", "none": "{ 0} []",
		"gpu:": "!not a number", "gpu:-1": "!not a number", "gpu:a100:1,gpu:v100:1": "!several types",
	})
}

func TestSignalsHaveATargetAndATime(t *testing.T) {
	check(t, ParseSignal, map[string]string{
		"USR1": "{USR1 1m0s false}", "B:SIGUSR1@120": "{USR1 2m0s true}", "R:10@5": "{USR1 5s false}",
		"KILL@5": "!no program can handle", "USR1@2m": "!seconds", "X:USR1": "!not a signal",
	})
}

func TestArraysHaveRangesStepsListsAndALimit(t *testing.T) {
	check(t, func(text string) (string, error) {
		array, err := ParseArray(text)
		return fmt.Sprint(array, array.Step()), err
	}, map[string]string{
		"0": "{[0] 0} 1", "0-3%2": "{[0 1 2 3] 2} 1", "0-15:4": "{[0 4 8 12] 0} 4", "7,1,3-4,3": "{[1 3 4 7] 0} 1",
		"3-1": "!not a list", "1-5:0": "!not a list", "1-": "!not a list", "1%x": "!not a list", "0-999999999": "!over 10000 tasks",
	})
}

func TestDependenciesNameJobsArraysAndTasks(t *testing.T) {
	check(t, func(text string) (string, error) {
		all, err := ParseDependencies(text)
		var words []string
		for _, d := range all.Jobs {
			words = append(words, fmt.Sprint(d.Outcome, "=", d))
		}
		return fmt.Sprint(words, all.Singleton), err
	}, map[string]string{
		"afterok:1:2_3,afterany:4_*": "[succeeded=1 succeeded=2_3 ended=4] false", "7": "[ended=7] false", "singleton,afternotok:9": "[failed=9] true",
		"aftercorr:1": `!"aftercorr"`, "after:1+5": `!"after"`, "afterok:1?afterok:2": "!has a ?", "afterok:": "!in place of a job's id",
	})
}

func TestExportChoosesVariables(t *testing.T) {
	check(t, func(text string) (map[string]string, error) {
		export, err := ParseExport(text)
		return export.Apply(map[string]string{"A": "1", "B": "2"}), err
	}, map[string]string{
		"ALL": "map[A:1 B:2]", "NONE": "map[]", "B,MISSING,C=x=y": "map[B:2 C:x=y]", "A=3,all": "map[A:3 B:2]",
		`L="1,2",M=it's,N=`: "map[L:1,2 M:it's N:]", "=1": "!no name", "NONE,A": "!NONE in a list",
	})
}
