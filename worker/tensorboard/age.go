package tensorboard

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"ringside/formats/tfevents"
	"ringside/worker/regular"
)

const (
	// clockTick is how far the times of files may lag the clock.
	clockTick = 20 * time.Millisecond
	// clockSkew is how far a file server's clock may lag the node's.
	clockSkew = 5 * time.Minute
)

// age tells the attempt's files from those that were there before it.
//
// Private folders are filled just before the start, too close to it for times to tell, so
// their files are listed then. A shared folder may be huge, so its files are judged by their times.
type age struct {
	start   time.Time
	private []string
	// resolved is private without links.
	resolved []string
	before   map[fileID]fs.FileInfo
}

// fileID stays the same when a file's folder is renamed.
type fileID struct {
	name  string
	inode uint64
}

func idOf(info fs.FileInfo) fileID {
	return fileID{info.Name(), info.Sys().(*syscall.Stat_t).Ino}
}

func newAge(private []string) *age {
	a := &age{private: private, before: map[fileID]fs.FileInfo{}}
	for _, folder := range private {
		_ = filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error { // What cannot be listed now is judged by its times.
			if err != nil || !tfevents.IsFileName(entry.Name()) {
				return nil //nolint:nilerr // the other folders still count
			}
			if info, err := entry.Info(); err == nil {
				a.before[idOf(info)] = info
			}
			return nil
		})
	}
	a.start = time.Now()
	return a
}

// isPrivate reports whether a file is in a private folder, and not merely reached through a link in one.
func (a *age) isPrivate(path string) bool {
	if a.resolved == nil {
		for _, folder := range a.private {
			if resolved, err := filepath.EvalSymlinks(folder); err == nil {
				a.resolved = append(a.resolved, resolved)
			}
		}
	}
	resolved, err := filepath.EvalSymlinks(path)
	return err == nil && isWithin(resolved, a.resolved)
}

func isWithin(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(path+"/", folder+"/") })
}

// folderCutoff is the time before which a folder must have last changed, if it is to have no new file.
func (a *age) folderCutoff(path string) time.Time { return a.cutoff(isWithin(path, a.private)) }

func (a *age) cutoff(private bool) time.Time {
	if private {
		return a.start.Add(-clockTick)
	}
	return a.start.Add(-clockSkew)
}

// isUntouched reports whether a file is as it was before the attempt.
func (a *age) isUntouched(info fs.FileInfo, private bool) bool {
	if old := a.before[idOf(info)]; private && old != nil {
		return old.Size() == info.Size() && old.ModTime().Equal(info.ModTime())
	}
	return info.ModTime().Before(a.cutoff(private))
}

// origin is when a file was begun.
type origin int

const (
	notYetKnown origin = iota // until the file has an event
	beforeAttempt
	inAttempt
)

// originOf judges a file that is not untouched. If the attempt only added to it, oldBytes is what it had before.
func (a *age) originOf(c candidate, private bool) (begun origin, oldBytes int64) {
	content, info, err := regular.Open(c.path)
	if err != nil {
		return inAttempt, 0 // Reading it gives the warning.
	}
	defer content.Close()
	old := a.before[idOf(info)]
	justBefore := a.start.Add(-clockTick)
	made := private || birthTime(content).After(justBefore) && info.ModTime().After(justBefore)
	if made && old == nil && !c.inCheckout {
		return inAttempt, 0
	}
	first, hasEvent := tfevents.FirstEvent(content, info.Size())
	switch {
	case !hasEvent:
		return notYetKnown, 0
	case !first.Before(a.start):
		return inAttempt, 0
	case private && old != nil:
		return inAttempt, old.Size()
	default:
		return beforeAttempt, 0
	}
}
