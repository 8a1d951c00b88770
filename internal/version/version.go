// Package version says which build of Ringside this is.
package version

import "runtime/debug"

// String is the module's version as Go recorded it, which for a checkout names
// the commit, or "devel" for a build made without that record.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
