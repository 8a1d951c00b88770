// Package version says which build of Ringside this is.
package version

import (
	"cmp"
	"runtime/debug"
	"strings"
)

// stamped is set by scripts/release, since Go records nothing in a linked work tree.
var stamped string

// String is the module's version as Go recorded it, with its commit, or "devel" for a build made without that record.
func String() string {
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Version == "" || info.Main.Version == "(devel)" {
		return cmp.Or(stamped, "devel")
	}
	for _, setting := range info.Settings {
		// The version of a commit with no tag names it already.
		if commit := setting.Value[:min(len(setting.Value), 12)]; setting.Key == "vcs.revision" && !strings.Contains(info.Main.Version, commit) {
			return info.Main.Version + "@" + commit
		}
	}
	return info.Main.Version
}
