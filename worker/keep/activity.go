package keep

import (
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	// quietTime is how long a work folder must go unchanged for a save to count as complete.
	quietTime = 2 * time.Second
	// Files that have kept changing for repeatTime are taken to be saved again and again, until they pause for forgetTime.
	repeatTime = 5 * time.Second
	forgetTime = 10 * time.Second
	// A file of a checkpoint is expected to be written within writeTime, plus a second for each MiB, and within longestWrite.
	writeTime    = 10 * time.Second
	longestWrite = 10 * time.Minute
	// maxMisses is how often a file may change just before it is read, until a snapshot goes without it.
	maxMisses = 3
)

var (
	logName = regexp.MustCompile(`(?i)(^|/)(logs?|stdout|stderr)([-_.\d]*|[^/]*\.txt)$|[-_.]log(\.txt|\.\d+)?$|\.(out|err|csv|tsv|jsonl|wandb|lock)$|tfevents[^/]*$`)
	digits  = regexp.MustCompile(`\d+`)
)

// fileKey is a name within the work folder of that number.
type fileKey struct {
	folder int
	name   string
}

func (c *change) key() fileKey { return fileKey{c.folder.Number, c.name} }

// anyNumber stands for a number in a kind. No name can contain it.
const anyNumber = "\x00"

// kind is the same for the names that differ only in their numbers, such as step-5/model and step-10/model.
func (k fileKey) kind() fileKey { return fileKey{k.folder, digits.ReplaceAllString(k.name, anyNumber)} }

// activity follows what running ranks do to their files, and tells from that when they are between two saves.
type activity struct {
	files map[fileKey]*history
	// rhythms has one for each file that is overwritten, and one for each kind of the files that come and go.
	rhythms map[fileKey]*rhythm
	// lastBegun and lastChange are the latest of those times among the files that are not logs.
	lastBegun, lastChange time.Time
	// open has the files that were open for writing at openListed.
	open       map[fileKey]bool
	openListed time.Time
}

// history is what has been seen of one file.
type history struct {
	stamp Stamp
	isLog bool
	// begun is when the ranks began to write what it now holds, and writing how long they have been at it, without long pauses.
	begun, changed time.Time
	writing        time.Duration
	// appended says that its last change only added to its end.
	appended bool
	// tail is its last bytes, or empty if it has been seen only once.
	tail   string
	open   bool
	misses int
	// saved says that it has been seen closed.
	saved bool
}

// rhythm is how a file, or the files of one kind, have changed of late.
type rhythm struct {
	ofKind      bool
	first, last time.Time
	// pauses has how long they were seen to rest after each of the latest changes.
	pauses []time.Duration
}

func newActivity() *activity {
	return &activity{files: map[fileKey]*history{}, rhythms: map[fileKey]*rhythm{}}
}

// observe takes all the files that the ranks have made or changed. listOpen is called only when its answer may have changed.
func (a *activity) observe(now time.Time, files []*change, listOpen func() map[fileKey]bool) {
	gone := maps.Clone(a.files)
	for _, file := range files {
		delete(gone, file.key())
		a.observeFile(now, file)
	}
	for key, h := range gone {
		delete(a.files, key)
		a.noteSave(now, key.kind(), h)
	}
	if len(files) > 0 && (a.lastChange.Equal(now) || now.Sub(a.openListed) >= quietTime) {
		a.open = listOpen()
		a.openListed = now
	}
	for key, h := range a.files {
		if !a.open[key] && (h.open || h.changed.Equal(now)) {
			a.noteSave(now, h.rhythmKey(key), h)
			h.saved = true
		}
		h.open = a.open[key]
	}
	for key, r := range a.rhythms {
		pause := now.Sub(r.last)
		r.pauses[len(r.pauses)-1] = pause
		if pause >= forgetTime {
			delete(a.rhythms, key)
		}
	}
}

func (a *activity) observeFile(now time.Time, file *change) {
	stamp := stampOf(file.info)
	h := a.files[file.key()]
	switch {
	case h == nil:
		h = &history{isLog: logName.MatchString(file.name), begun: now}
		a.files[file.key()] = h
	case h.stamp == stamp:
		return
	case !h.isLog:
		grew := stamp.Inode == h.stamp.Inode && stamp.Size > h.stamp.Size
		h.appended = grew && (h.tail == "" || h.tail == file.bytesBefore(h.stamp.Size))
		h.tail = file.bytesBefore(stamp.Size)
		h.writing += min(now.Sub(h.changed), quietTime)
		if !h.appended && !h.open {
			h.begun = now
			h.writing = 0
		}
	}
	h.stamp = stamp
	h.changed = now
	if h.isLog {
		return
	}
	a.lastChange = now
	if h.begun.Equal(now) {
		a.lastBegun = now
	}
}

// bytesBefore reads the few bytes that end at an offset. It returns less if the file has changed again.
func (c *change) bytesBefore(offset int64) string {
	const most = 64
	content, err := c.open()
	if err != nil {
		return ""
	}
	defer content.close()
	tail, _ := io.ReadAll(io.NewSectionReader(content, max(offset-most, 0), min(offset, most)))
	return string(tail)
}

func (h *history) rhythmKey(file fileKey) fileKey {
	if h.saved {
		return file
	}
	return file.kind()
}

// noteSave records in the rhythm of that key that a file was written and closed, or deleted.
func (a *activity) noteSave(now time.Time, key fileKey, h *history) {
	const pausesKept = 16
	if h.isLog || h.appended && a.isEndless(now, h) {
		return
	}
	r := a.rhythms[key]
	if r == nil {
		r = &rhythm{ofKind: strings.Contains(key.name, anyNumber), first: now}
		a.rhythms[key] = r
	}
	if !r.last.Equal(now) {
		r.last = now
		r.pauses = append(r.pauses[max(len(r.pauses)-pausesKept, 0):], 0)
	}
}

// isEndless reports whether an unfinished file is no part of a checkpoint: it takes too long, or the ranks have gone on to others.
func (a *activity) isEndless(now time.Time, h *history) bool {
	expected := writeTime + time.Duration(h.stamp.Size>>20)*time.Second
	return h.writing > expected || a.lastBegun.Sub(h.begun) > expected || now.Sub(h.begun) > longestWrite
}

// isFinished reports whether the ranks seem to be done with a file.
func (h *history) isFinished(now time.Time) bool {
	if h.open {
		return false
	}
	mayGoOn := h.isLog || h.appended || h.misses >= maxMisses
	return !mayGoOn || now.Sub(h.changed) >= quietTime
}

// isBetweenSaves reports whether no checkpoint seems to be under way. Logs and other endless files do not count.
func (a *activity) isBetweenSaves(now time.Time) bool {
	for _, h := range a.files {
		if !h.isFinished(now) && !h.isLog && h.misses < maxMisses && !a.isEndless(now, h) {
			return false
		}
	}
	for _, r := range a.rhythms {
		if now.Sub(r.last) < r.quietTime() {
			return false
		}
	}
	return true
}

// quietTime is how long the files must go unchanged. Ranks that save all the time never rest for long, so half of the pause
// between two saves is enough. For one file that is its usual pause. A save may have many files of a kind, so there it is the longest.
func (r *rhythm) quietTime() time.Duration {
	if r.last.Sub(r.first) < repeatTime {
		return quietTime
	}
	pauses := slices.Sorted(slices.Values(r.pauses))
	between := pauses[len(pauses)/2]
	if r.ofKind {
		between = pauses[len(pauses)-1]
	}
	return min(quietTime, between/2)
}
