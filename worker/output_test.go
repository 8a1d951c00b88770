package worker

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ringside/internal/testenv"
	"ringside/spec"
	"ringside/wire"
	"ringside/worker/spool"
)

func TestOutputArrivesOnceThroughReconnectsAndRestarts(t *testing.T) {
	const lines = 100_000
	n := newNode(t)
	n.dropEvery = 7
	n.start()
	numbered := fmt.Sprintf(`seq %d | sed 's/$/ €€€/'`, lines)
	n.assign(builtIn("a", numbered+" >&3; "+numbered+"; "+untilGo))
	n.awaitLines("a", 0, lines/4)
	n.stop()
	n.start()
	n.touch("a", "go")
	wantExits(t, n.awaitDone("a"), "0")

	var want strings.Builder
	for i := range lines {
		fmt.Fprintf(&want, "%d €€€\n", i+1)
	}
	_, log, _ := strings.Cut(n.log("a", 0), "\n")
	if events := string(n.stream("a", 0, wire.StreamEvents).data); log != want.String() || events != want.String() {
		t.Errorf("the log has %d bytes and the events %d; want %d alike", len(log), len(events), want.Len())
	}
}

func TestAllocationIsNotDoneUntilItsOutputIsAcknowledged(t *testing.T) {
	n := newNode(t)
	n.noAcks = true
	n.start()
	loud := scripts("loud", "seq 500000")
	silent := scripts("silent", "true")
	n.assign(loud)
	n.await("loud", "has exited", onlyProcessExited)
	n.assign(loud, silent)
	n.await("silent", "has exited", onlyProcessExited)
	if frames, status := get(n.fakeServer, &n.frames), statusIn(get(n.fakeServer, &n.report), "loud"); frames > 4 || status.Done {
		t.Errorf("with nothing acknowledged, it sent %d frames and reported %+v", frames, status)
	}
	set(n.fakeServer, &n.noAcks, false)
	n.hangUp()
	n.awaitDone("loud")
	if got := strings.Count(n.log("loud", 0), "\n"); got != 500000 {
		t.Errorf("%d lines arrived", got)
	}
}

func spooled(dir string) (total int64) {
	_ = filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() && filepath.Ext(path) != ".stamps" {
			total += info.Size()
		}
		return nil
	})
	return total
}

func TestLogKeepsItsHeadAndTailWhileTheServerIsAway(t *testing.T) {
	const (
		middle = 3 * spool.SegmentBytes
		total  = wire.LogHeadBytes + middle + wire.LogTailBytes
	)
	n := newNode(t)
	// Of the head and the tail, the server asks only for the ends.
	n.skip = func(offset int64) int64 {
		if offset < wire.LogHeadBytes {
			return max(offset, wire.LogHeadBytes-10)
		} else if offset > wire.LogHeadBytes {
			return max(offset, total-10)
		}
		return offset
	}
	n.start()
	n.assign(scripts("a", fmt.Sprintf("echo first; %s; head -c %d /dev/zero; echo last; touch over", untilGo, total-len("first\nlast\n"))))
	n.awaitLines("a", 0, 1)
	n.stop()
	n.touch("a", "go")
	dir := spool.Dir(n.dir("a"), 0, wire.StreamLog)
	testenv.Eventually(t, "the rank has written it all", func() bool {
		_, err := os.Stat(n.dir("a", workFolder, "over"))
		return err == nil && spooled(dir) == total-middle
	})

	n.start()
	n.awaitDone("a")
	log := n.stream("a", 0, wire.StreamLog)
	if len(log.gaps) != 1 || log.gaps[0] != [2]int64{wire.LogHeadBytes, wire.LogHeadBytes + middle} || log.next != total {
		t.Errorf("the log ends at %d, with the gaps %v", log.next, log.gaps)
	}
	if text := string(log.data); !strings.HasPrefix(text, "first\n") || !strings.HasSuffix(text, "last\n") {
		t.Error("the log lacks its first or last line")
	}
	if left := spooled(dir); left > spool.SegmentBytes {
		t.Errorf("%d acknowledged bytes are still on disk", left)
	}
}

func TestEventsMayReachTheirBoundButNotPassIt(t *testing.T) {
	event := func(bytes int) string { return fmt.Sprintf("head -c %d /dev/zero >&3; echo >&3; ", bytes-1) }
	n := startNode(t)
	status := n.run(builtIn("a", event(10)+event(wire.MaxEventBytes)+"echo text; "+event(10)+"printf torn >&3"))
	if got := len(n.stream("a", 0, wire.StreamEvents).data); got != wire.MaxEventBytes+20 || status.Cause != nil {
		t.Errorf("%d bytes of events arrived, with the cause %v", got, status.Cause)
	}
	wantCause(t, n.run(builtIn("b", event(wire.MaxEventBytes+1))).Cause, spec.CauseExit, "longer than 1M")
}
