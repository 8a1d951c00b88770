package summary

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"time"

	"ringside/wire"
)

const (
	// answerPatience is how long an answer waits for a rank's fresh stack.
	answerPatience = 4 * time.Second
	// answerLasts is how long summaries keep all stacks, so that the server finds every node's answer at once.
	answerLasts = 15 * time.Second
)

// asks is what users have requested, and how far the node has answered.
type asks struct {
	written []byte // the content of the probes' file

	stacks              int64
	askedAt, answeredAt time.Time
}

func (w *Watcher) passOnAsks(folder *os.Root, wanted wire.Asks) {
	if wanted.Stacks != w.asks.stacks {
		w.asks.stacks = wanted.Stacks
		w.asks.askedAt = time.Now()
		w.asks.answeredAt = time.Time{}
		w.unprobed.nextLook = time.Time{}
	}
	content, _ := json.Marshal(wanted) // It holds only numbers and strings.
	if wanted == (wire.Asks{}) || bytes.Equal(content, w.asks.written) {
		return
	}
	if err := replaceFile(folder, wire.ProbeAsksFile, content); err != nil {
		w.turnedOff("asks", "the worker cannot pass on a request: "+err.Error())
		return
	}
	w.asks.written = content
}

// replaceFile writes a file that every account may read. It never writes through a link that a rank has put there.
func replaceFile(folder *os.Root, name string, content []byte) error {
	partial := name + ".new"
	_ = folder.Remove(partial) // If it stays, the open fails.
	file, err := folder.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Chmod(0o644), file.Close()); err != nil {
		return err
	}
	return folder.Rename(partial, name)
}

// open reports whether stacks were asked for, and are not yet answered.
func (a *asks) open() bool { return a.stacks > 0 && a.answeredAt.IsZero() }

// check takes the ask as answered once each rank's stack is from after it.
func (a *asks) check(ranks []rank) {
	if !a.open() {
		return
	}
	stale := slices.ContainsFunc(ranks, func(r rank) bool { return r.Liveness != wire.Gone && r.seenAt.Before(a.askedAt) })
	if !stale || time.Since(a.askedAt) > answerPatience {
		a.answeredAt = time.Now()
	}
}

// answer is the value of [wire.NodeSummary.StacksAsked].
func (a *asks) answer() int64 {
	if time.Since(a.answeredAt) > answerLasts {
		return 0
	}
	return a.stacks
}
