//go:build linux

package tensorboard

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestADataSetNeitherHidesNewFilesNorIsWalkedWhole(t *testing.T) {
	dir := t.TempDir()
	const classes = 300
	folders := []string{"src/models/vision/saved", "z/logs", "data/class299/notes"}
	for i := range classes {
		folders = append(folders, fmt.Sprintf("data/class%03d", i))
	}
	for _, folder := range folders {
		check(t, os.MkdirAll(filepath.Join(dir, folder), 0o755))
	}
	logTag(t, "old", dir, "z", unknownWriter)
	yesterday := time.Now().Add(-24 * time.Hour)
	check(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error { return os.Chtimes(path, yesterday, yesterday) }))
	for _, folder := range []string{"src/models/vision/saved", "z/logs/today", "data/class299/notes", ".cache", "wandb"} {
		logTag(t, "new", dir, folder, unknownWriter)
	}

	searchAfter := func(elapsed time.Duration) (found []string, looks int) {
		cutoff := func(string) time.Time {
			looks++
			return yesterday.Add(time.Hour)
		}
		for _, c := range search([]Folder{{Path: dir}}, cutoff, elapsed) {
			found = append(found, filepath.Dir(c.relative))
		}
		slices.Sort(found)
		return found, looks
	}
	found, looks := searchAfter(0)
	if want := []string{"src/models/vision/saved", "z/logs/today"}; !slices.Equal(found, want) {
		t.Errorf("at the start it found %q, want %q", found, want)
	}
	if looks > classes/4 {
		t.Errorf("at the start it looked at %d folders, want at most %d", looks, classes/4)
	}
	if found, _ := searchAfter(time.Minute); !slices.Contains(found, "data/class299/notes") {
		t.Errorf("after a minute it found only %q", found)
	}
}
