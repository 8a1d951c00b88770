package keep

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	// The pause after a look at the folders is restAfterLook times as long as the look took, and at least lookInterval.
	lookInterval  = 250 * time.Millisecond
	restAfterLook = 20
	// The pause after a snapshot is restAfterSend times as long as sending it took, and at most longestRest.
	restAfterSend = 3
	longestRest   = 5 * time.Minute
	// restAfterRefusal is the least pause after the server has refused a snapshot.
	restAfterRefusal = 10 * time.Second
	// logInterval is how often a snapshot is sent for a log alone.
	logInterval = time.Minute
)

// SnapshotConfig is what [Snapshots] needs.
type SnapshotConfig struct {
	Plan   *Plan
	Server SnapshotServer
	// OpenForWriting lists the absolute paths of the files that the ranks may still write to.
	OpenForWriting func() []string
	// Interval is the least time between two snapshots.
	Interval time.Duration
	Log      *slog.Logger
}

// Snapshots sends the finished files of an allocation's work folders while its ranks run, so that a checkpoint outlasts its node.
type Snapshots struct {
	SnapshotConfig
	activity  *activity
	sender    sender
	lastSent  time.Time
	notBefore time.Time
	// warned says that the log has told of a file past the limits.
	warned bool
}

// NewSnapshots knows of no earlier snapshot, so after a worker's restart every file is sent once more.
func NewSnapshots(config SnapshotConfig) *Snapshots {
	return &Snapshots{SnapshotConfig: config, activity: newActivity(), sender: sender{server: config.Server}}
}

// Run sends snapshots until ctx ends.
func (s *Snapshots) Run(ctx context.Context) {
	var previous time.Duration
	for {
		looking := s.step(ctx, time.Now())
		rest := restAfterLook * min(looking, previous) // one slow look says more of a busy machine than of the folders
		previous = looking
		select {
		case <-time.After(max(lookInterval, rest)):
		case <-ctx.Done():
			return
		}
	}
}

// step looks at the folders, and sends a snapshot if one is due. It returns how long the look took.
func (s *Snapshots) step(ctx context.Context, now time.Time) (looking time.Duration) {
	start := time.Now()
	changes := s.Plan.changesSoFar()
	defer changes.Close()
	if changes.unread != nil && !errors.Is(changes.unread, fs.ErrPermission) {
		return time.Since(start) // files may be missing, as when a folder was replaced meanwhile
	}
	s.activity.observe(now, changes.files, s.listOpen)
	files := s.pick(now, changes.files)
	looking = time.Since(start)
	if len(files) > 0 {
		s.send(ctx, now, files)
	}
	return looking
}

// changesSoFar is [Plan.Changes] for the work folders of ranks that still run. It changes no folder's permissions.
func (p *Plan) changesSoFar() *Changes {
	c := &Changes{plan: p}
	picks := newFilter(p.Patterns)
	picks.inUse = true
	for i := range p.Folders {
		c.scan(p.Folders[i].Path, &p.Folders[i], picks)
	}
	c.files = slices.DeleteFunc(c.files, func(file *change) bool { return !utf8.ValidString(file.name) }) // the server would refuse it
	return c
}

func (s *Snapshots) listOpen() map[fileKey]bool {
	open := map[fileKey]bool{}
	paths := s.OpenForWriting()
	for _, folder := range s.Plan.Folders {
		dir, err := filepath.EvalSymlinks(folder.Path)
		if err != nil {
			continue // the ranks deleted it
		}
		for _, path := range paths {
			if name, within := strings.CutPrefix(path, dir+"/"); within {
				open[fileKey{folder.Number, name}] = true
			}
		}
	}
	return open
}

// pick returns the files of the next snapshot, newest first, or none if it is not due.
// A file that is not finished stays as the last snapshot has it.
func (s *Snapshots) pick(now time.Time, present []*change) []*change {
	if now.Before(s.notBefore) || !s.activity.isBetweenSaves(now) {
		return nil
	}
	var files []*change
	for _, file := range present {
		if s.activity.files[file.key()].isFinished(now) {
			files = append(files, file)
		} else if last, has := s.sender.last[file.key()]; has {
			files = append(files, &change{source: file.source, name: file.name, info: last.info})
		}
	}
	files = s.withinLimits(files)
	// Deleting a checkpoint is no reason for a snapshot, since the next one may be yet to come.
	isNews := func(file *change) bool {
		return !s.sender.has(file) && (!s.activity.files[file.key()].isLog || now.Sub(s.lastSent) >= logInterval)
	}
	if !slices.ContainsFunc(files, isNews) || lacksFiles(now, s.everSeen(present)) {
		return nil
	}
	return files
}

// withinLimits leaves out the newest file that is past the limits, the rest of its checkpoint, and all older files.
func (s *Snapshots) withinLimits(files []*change) []*change {
	const slowDisk = 20 << 20 // bytes a second
	limited := Changes{plan: s.Plan, files: files}
	limited.applyLimits()
	first := slices.IndexFunc(files, func(file *change) bool { return file.refusal != nil })
	if first < 0 {
		return files
	}
	refused := files[first]
	if !s.warned {
		s.warned = true
		s.Log.Warn("snapshots leave out a file, and those that are as old", "file", refused.name, "reason", refused.refusal)
	}
	saving := min(quietTime+time.Duration(refused.info.Size()/slowDisk)*time.Second, time.Minute)
	cutoff := refused.info.ModTime().Add(saving)
	return slices.DeleteFunc(files, func(file *change) bool { return !file.info.ModTime().After(cutoff) })
}

// everSeen has the files that the ranks found, those of the last snapshot, and the present ones.
func (s *Snapshots) everSeen(present []*change) map[fileKey]Stamp {
	files := map[fileKey]Stamp{}
	for _, folder := range s.Plan.Folders {
		for name, stamp := range folder.Before {
			files[fileKey{folder.Number, name}] = stamp
		}
	}
	for key, file := range s.sender.last {
		files[key] = stampOf(file.info)
	}
	for _, file := range present {
		files[file.key()] = stampOf(file.info)
	}
	return files
}

func (s *Snapshots) send(ctx context.Context, now time.Time, files []*change) {
	start := time.Now()
	err := s.sender.send(ctx, now.UnixNano(), files)
	took := time.Since(start)
	rest := min(restAfterSend*took, longestRest)
	missed, isMiss := errors.AsType[*changedError](err)
	switch {
	case err == nil:
		s.lastSent = now
		rest = max(rest, s.Interval)
		for _, h := range s.activity.files {
			h.misses = 0
		}
	case isMiss && missed.atOnce:
		s.activity.files[missed.key].misses++
	case !isMiss && ctx.Err() == nil:
		s.Log.Warn("cannot send a snapshot of a work folder", "error", err)
		rest = max(rest, s.Interval, restAfterRefusal)
	}
	s.notBefore = now.Add(took + rest)
}

// Reusing returns a server for an allocation's last files that is not sent again what a snapshot has brought it.
// It may be used while [Snapshots.Run] has yet to return.
func (s *Snapshots) Reusing(server Server) Server { return reusing{server, &s.sender} }
