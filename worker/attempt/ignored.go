package attempt

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ringside/internal/ignore"
	"ringside/spec"
	"ringside/wire"
	"ringside/worker/archive"
	"ringside/worker/spool"
	"ringside/worker/supervisor"
)

const (
	tailBytes  = 8 << 10
	maxIgnored = 8
)

// explainIgnored notes which of the paths that a failure names were left out of the upload by .gitignore.
func (a *Allocation) explainIgnored(messages string) {
	want := a.current()
	if want == nil || !want.Spec.Workdir.IsBlob() {
		return
	}
	dir := a.workDirs(want)[0]
	root, err := os.OpenRoot(dir)
	if err != nil {
		return
	}
	defer root.Close()
	rules := ignore.Decode(archive.Record(a.inputs(want)[want.Spec.Workdir], ignore.Record))
	var ignored []wire.IgnoredPath
	for _, missing := range missingPaths(messages, want.Spec.Requires) {
		missing.Path = filepath.Clean(strings.TrimPrefix(missing.Path, dir+"/"))
		if _, err := root.Lstat(missing.Path); !os.IsNotExist(err) {
			continue
		}
		if slices.ContainsFunc(ignored, func(p wire.IgnoredPath) bool { return p.Named == missing.Named }) {
			continue
		}
		missing.Pattern = rules.Explain(root.FS(), missing.Path)
		if missing.Pattern != "" && len(ignored) < maxIgnored {
			missing.Pattern = fmt.Sprintf("%.300s", missing.Pattern)
			ignored = append(ignored, missing)
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.clues.Ignored = ignored
}

// missingPaths lists the paths that error messages say are missing.
func missingPaths(messages string, required []spec.Requirement) (paths []wire.IgnoredPath) {
	// They are compiled here, since at package level they would add a millisecond to the start of every command.
	missingLine := regexp.MustCompile(`(?im)^.*(?:no such file|not found|NotFoundError|does not exist|can't open|cannot start).*$`)
	missingPath := regexp.MustCompile(`\B['"]([^'"]{1,300})['"]|(\S{1,300}): (?:No such file|not found)|(\S{1,300}) (?:does not exist|not found)`)
	missingModule := regexp.MustCompile(`No module named '?([\w.]{1,300})`)

	for _, r := range required {
		if name := r.Dir + r.File; strings.Contains(messages, " "+name+" does not exist") {
			paths = append(paths, wire.IgnoredPath{Named: name, Path: name})
		}
	}
	for _, line := range missingLine.FindAllString(messages, maxIgnored) {
		for _, match := range missingPath.FindAllStringSubmatch(line, maxIgnored) {
			name := match[1] + match[2] + match[3]
			paths = append(paths, wire.IgnoredPath{Named: name, Path: name})
		}
	}
	for _, match := range missingModule.FindAllStringSubmatch(messages, maxIgnored) {
		folder := strings.ReplaceAll(match[1], ".", "/")
		paths = append(paths, wire.IgnoredPath{Named: match[1], Path: folder}, wire.IgnoredPath{Named: match[1], Path: folder + ".py"})
	}
	return paths
}

// failedRankTail is the end of the log of the first rank that failed.
func (a *Allocation) failedRankTail() string {
	a.mu.Lock()
	var first *supervisor.Status
	for _, p := range a.state.Processes {
		if failedByItself(p) && (first == nil || p.Exit.At.Before(first.Exit.At)) {
			first = &p
		}
	}
	a.mu.Unlock()
	if first == nil {
		return ""
	}
	offset := max(first.Exit.LogBytes-tailBytes, 0)
	tail, _ := spool.Read(spool.Dir(a.dir, first.ID, wire.StreamLog), offset, tailBytes) // without it, only a hint is lost
	return string(tail.Data)
}
