package spec

import (
	"fmt"
	"path"
	"path/filepath"
	"strings"
)

// WorkdirFolder starts the name of each artifact that was kept from the work folder.
const WorkdirFolder = "workdir/"

const maxKeepPatterns = 100

// HasOwnWorkdir reports whether the command starts in a new folder for each attempt, rather than in an existing one.
func (s *Spec) HasOwnWorkdir() bool {
	return !s.BuiltIn() && (!strings.HasPrefix(string(s.Workdir), "/") || s.HasProfile(ProfileMindSpore))
}

// KeepsFiles reports whether any files of the work folder are kept.
func (s *Spec) KeepsFiles() bool { return s.HasOwnWorkdir() && (s.Keep == nil || len(s.Keep) > 0) }

// HasFolderPerRank reports whether each rank has a work folder of its own. Otherwise a node's ranks share one.
func (s *Spec) HasFolderPerRank() bool {
	return s.HasProfile(ProfileMindSpore) && s.Launch == LaunchPerRank
}

func (s *Spec) validateKeep(p *problems) {
	if len(s.Keep) > 0 && !s.HasOwnWorkdir() {
		p.add("keep", "does not apply to an absolute workdir, whose files stay where they are; remove it")
	}
	if len(s.Keep) > maxKeepPatterns {
		p.add("keep", "has %d patterns; use at most %d", len(s.Keep), maxKeepPatterns)
	}
	for i, pattern := range s.Keep {
		field := fmt.Sprintf("keep[%d]", i)
		pattern = strings.TrimPrefix(pattern, "!")
		if _, err := path.Match(pattern, ""); err != nil {
			p.add(field, "%.80q is not a pattern; close its bracket, or put a backslash before it", pattern)
		} else if !filepath.IsLocal(pattern) {
			p.add(field, "%.80q is not within the work folder; write a relative pattern, such as out/**", pattern)
		}
	}
}
