package tensorboard

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"ringside/formats/tfevents"
	"ringside/spec"
	"ringside/worker/regular"
)

const (
	maxWarnings = 10
	// maxPassedOver bounds the files of others that are remembered. Any more are judged again at each search.
	maxPassedOver = 20_000
	// linesBytes is about how much is passed on at a time.
	linesBytes = 256 << 10
)

const (
	adviceDamage = "The other records were read. Check the space on that file system, and that no two processes write one file."
	adviceAccess = "Event files are read with the ranks' account. Check their permissions."
	adviceFolder = "Give tensorboard the folder that the script writes to. A relative path starts at the work folder."
)

// reading is the state of the goroutine that reads.
type reading struct {
	plan     Plan
	follower *Follower
	age      *age
	writers  *writers

	run   tfevents.Run
	files []*followed
	// judged has the paths that need no second look.
	judged   map[string]bool
	warnings int
}

// followed is one of this allocation's files.
type followed struct {
	candidate
	writer writer
	events *tfevents.File
	// seen is the file as it was at the last read.
	seen   fs.FileInfo
	warned bool
}

func newReading(plan Plan, follower *Follower) *reading {
	return &reading{plan: plan, follower: follower, age: newAge(plan.Private), writers: newWriters(plan, follower.started), judged: map[string]bool{}}
}

// lookAtProcesses keeps track of processes that may have ended by the time that their files are found.
func (r *reading) lookAtProcesses() {
	mayBeShared := func(folder Folder) bool { return folder.Named || !isWithin(folder.Path, r.plan.Private) }
	if r.plan.Ranks > 1 || slices.ContainsFunc(r.plan.Folders, mayBeShared) {
		r.writers.look()
	}
}

// search adds the files that have appeared.
func (r *reading) search() {
	if len(r.follower.started()) == 0 {
		return
	}
	look := sync.OnceFunc(r.writers.look)
	for _, c := range search(r.plan.Folders, r.age.folderCutoff, time.Since(r.age.start)) {
		if r.judged[c.path] {
			continue
		}
		info, err := os.Lstat(c.path)
		private := r.age.isPrivate(c.path)
		if err != nil || r.age.isUntouched(info, private) {
			continue
		}
		look()
		r.consider(c, info, private)
	}
}

// consider follows a file if it is this attempt's, and this node is the one to read it.
func (r *reading) consider(c candidate, info fs.FileInfo, private bool) {
	w, ours := r.writers.of(c, info, private)
	if !ours {
		r.passOver(c)
		return
	}
	begun, oldBytes := r.age.originOf(c, private)
	switch {
	case begun == notYetKnown: // The next search judges it again.
	case begun == beforeAttempt:
		r.passOver(c)
	case len(r.files) >= tfevents.MaxFiles:
		r.passOver(c)
		r.warnf(adviceFolder, "the node has more than %d of TensorBoard's files, so %.300q and any later ones were not read", tfevents.MaxFiles, c.relative)
	default:
		r.judged[c.path] = true
		events := r.run.Add(c.relative, w.worldRank)
		events.Skip(oldBytes)
		r.files = append(r.files, &followed{candidate: c, writer: w, events: events})
	}
}

func (r *reading) passOver(c candidate) {
	if len(r.judged) < maxPassedOver {
		r.judged[c.path] = true
	}
}

// read passes on what the files have gained.
func (r *reading) read() {
	for _, file := range r.files {
		err := r.readFile(file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, tfevents.ErrShrunk) {
			r.warnOf(file, adviceAccess, err)
		}
	}
}

func (r *reading) readFile(file *followed) error {
	content, info, err := regular.Open(file.path)
	if err != nil {
		return err
	}
	defer content.Close()
	if file.seen != nil && (!os.SameFile(info, file.seen) || info.Size() < file.events.Offset()) { // It was written afresh.
		file.events = r.run.Add(file.relative, file.writer.worldRank)
	}
	file.seen = info

	var lines []byte
	defer func() { r.passOn(file, lines) }()
	for record, err := range r.run.Read(file.events, content, info.Size()) {
		if _, is := errors.AsType[*tfevents.Damage](err); is {
			r.warnOf(file, adviceDamage, err)
			continue
		}
		if err != nil {
			return err
		}
		line, _ := json.Marshal(record) // It holds only strings and numbers.
		lines = append(lines, line...)
		lines = append(lines, '\n')
		if len(lines) < linesBytes {
			continue
		}
		if !r.passOn(file, lines) {
			return nil
		}
		lines = nil
	}
	return nil
}

// passOn reports false once the reading is abandoned.
func (r *reading) passOn(file *followed, lines []byte) bool {
	return len(lines) == 0 || r.follower.call(func() { file.writer.process.Add(lines) })
}

// finish reads what the processes wrote last.
func (r *reading) finish() {
	r.search()
	r.read()
	named := slices.IndexFunc(r.plan.Folders, func(folder Folder) bool { return folder.Named })
	if named >= 0 && len(r.files) == 0 && r.plan.Alone {
		r.warnf(adviceFolder, "the attempt wrote none of TensorBoard's files to %.300q", r.plan.Folders[named].Path)
	}
}

func (r *reading) warnOf(file *followed, advice string, err error) {
	if !file.warned {
		file.warned = true
		r.warnf(advice, "TensorBoard's file %.300q was not read in full: %v", file.relative, err)
	}
}

func (r *reading) warnf(advice, format string, args ...any) {
	if r.warnings >= maxWarnings {
		return
	}
	r.warnings++
	warning := spec.Cause{Code: spec.CauseSeriesDropped, Evidence: fmt.Sprintf(format, args...), Advice: advice}
	r.follower.call(func() { r.follower.warn(warning) })
}
