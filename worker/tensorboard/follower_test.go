//go:build linux

package tensorboard

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	tb "ringside/formats/tfevents/tfeventstest"
	"ringside/internal/testenv"
	"ringside/spec"
	"ringside/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// node is a follower, and what it has passed on. The test's process stands in for the supervisor.
type node struct {
	*Follower
	t *testing.T

	mu       sync.Mutex
	values   []string // as PROCESS[/RANK] STEP:NAME
	warnings []string
}

// absentPID is beyond any that Linux gives.
const absentPID = 5_000_000

// newNode does not search until it is given a process, so a test can first put its files in order.
func newNode(t *testing.T, plan Plan, account *syscall.Credential) *node {
	n := &node{t: t}
	n.Follower = Start(plan, account, func(warning spec.Cause) { n.warnings = append(n.warnings, warning.Evidence) })
	return n
}

func startNode(t *testing.T, plan Plan, account *syscall.Credential) *node {
	n := newNode(t, plan, account)
	n.add(absentPID, 0)
	return n
}

func (n *node) add(pid, number int) {
	n.Add(Process{PID: pid, Number: number, Add: func(lines []byte) {
		n.mu.Lock()
		defer n.mu.Unlock()
		for line := range bytes.Lines(lines) {
			var record wire.Logged
			check(n.t, json.Unmarshal(line, &record))
			who := strconv.Itoa(number)
			if record.WorldRank != nil {
				who += fmt.Sprint("/", *record.WorldRank)
			}
			if record.Lost {
				who += " lost"
			}
			for name := range record.Values {
				n.values = append(n.values, fmt.Sprintf("%s %d:%s", who, *record.Step, name))
			}
		}
	}})
}

func (n *node) await(count int) {
	n.t.Helper()
	testenv.Eventually(n.t, fmt.Sprint(count, " values are read"), func() bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		return len(n.values) >= count
	})
}

func (n *node) finishWith(want ...string) {
	n.t.Helper()
	n.Finish()
	slices.Sort(n.values)
	if !slices.Equal(n.values, want) {
		n.t.Errorf("got %q, want %q; the warnings are %q", n.values, want, n.warnings)
	}
}

func (n *node) wantWarning(parts ...string) {
	n.t.Helper()
	if len(n.warnings) != 1 || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(n.warnings[0], part) }) {
		n.t.Errorf("got the warnings %q, want one with %q", n.warnings, parts)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func privatePlan(dir string) Plan {
	return Plan{Folders: []Folder{{Path: dir}}, Private: []string{dir}, Ranks: 1, First: true}
}

// nameOf is the name that a process of this machine gives its file.
func nameOf(pid int) string {
	host, _ := os.Hostname()
	return fmt.Sprintf("events.out.tfevents.1700000000.%s.%d.0", host, pid)
}

var unknownWriter = nameOf(absentPID + 1)

func appendTo(t *testing.T, path string, records ...[]byte) string {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		t.Fatal(err)
	}
	_, err = file.Write(slices.Concat(records...))
	check(t, errors.Join(err, file.Close()))
	return path
}

// logTag writes a new file with one value.
func logTag(t *testing.T, tag string, path ...string) string {
	t.Helper()
	return appendTo(t, filepath.Join(path...), tb.Header(time.Now()), tb.AddScalar(tag, 1, 1))
}

// startShell runs a script that prints a pid, and keeps it running until the test ends.
func startShell(t *testing.T, script string) (child, printed int) {
	t.Helper()
	cmd := exec.Command("sh", "-c", script)
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { check(t, errors.Join(input.Close(), cmd.Wait())) })
	_, err := fmt.Fscanln(bufio.NewReader(output), &printed)
	check(t, err)
	return cmd.Process.Pid, printed
}

// waiter prints its pid, and waits for the end of its input.
const waiter = `sh -c 'echo $$; read line; true'; true`

func TestAFileIsReadAsItGrowsAndOnceMoreAtTheEnd(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	n := startNode(t, privatePlan(dir), nil)
	second := tb.AddScalar("loss", 2, 1)
	path := appendTo(t, filepath.Join(dir, "runs", unknownWriter), tb.Header(time.Now()), tb.AddScalar("loss", 1, 1), second[:20])
	n.await(1)
	appendTo(t, path, second[20:])
	n.await(2)
	appendTo(t, path, tb.AddScalar("loss", 3, 1))
	check(t, os.Rename(filepath.Join(dir, "runs"), filepath.Join(dir, "done")))
	logTag(t, "late", dir, unknownWriter)
	n.finishWith("0 1:late", "0 1:loss", "0 2:loss", "0 3:loss")
}

func TestFilesFromBeforeTheAttemptGiveOnlyWhatItAdds(t *testing.T) {
	dir := t.TempDir()
	appendTo(t, filepath.Join(dir, "uploaded", unknownWriter), tb.Header(time.Now().Add(time.Hour)), tb.AddScalar("uploaded", 1, 1))
	kept := logTag(t, "kept", dir, "logs", unknownWriter)
	rewritten := logTag(t, "overwritten", dir, "runs", unknownWriter)
	n := newNode(t, privatePlan(dir), nil)

	check(t, os.Rename(filepath.Join(dir, "uploaded"), filepath.Join(dir, "moved")))
	appendTo(t, kept, tb.AddScalar("kept", 2, 1))
	check(t, os.WriteFile(rewritten, slices.Concat(tb.Header(time.Now()), tb.AddScalar("rewritten", 1, 1)), 0o644))
	yesterday := time.Now().Add(-24 * time.Hour)
	check(t, os.Chtimes(logTag(t, "copied", dir, "out", unknownWriter), yesterday, yesterday))
	appendTo(t, filepath.Join(dir, "model", ".gitattributes"))
	appendTo(t, filepath.Join(dir, "model", "runs", unknownWriter), tb.Header(yesterday), tb.AddScalar("downloaded", 1, 1))
	logTag(t, "in_checkout", dir, "model", "logs", unknownWriter)
	n.add(absentPID, 0)
	n.finishWith("0 1:in_checkout", "0 1:rewritten", "0 2:kept")
}

func TestASharedFolderGivesNothingOfOtherRuns(t *testing.T) {
	dir := t.TempDir()
	older := logTag(t, "older", dir, "logs", unknownWriter)
	written := time.Now()
	testenv.Eventually(t, "the clock has ticked", func() bool { return time.Since(written) > clockTick })
	n := startNode(t, Plan{Folders: []Folder{{Path: dir}}, Ranks: 2, First: true}, nil)
	child, grandchild := startShell(t, waiter)
	n.add(child, 1)

	appendTo(t, older, tb.AddScalar("older", 2, 1))
	if os.Getpid() >= leastForeignPID {
		logTag(t, "beside", dir, "logs", nameOf(os.Getpid()))
	}
	logTag(t, "elsewhere", dir, "logs", "events.out.tfevents.1700000000.another-machine.400.0")
	logTag(t, "child", dir, "logs", nameOf(child))
	logTag(t, "grandchild", dir, "logs", nameOf(grandchild))
	n.finishWith("1/1 1:child", "1/1 1:grandchild")
}

func TestAFileWithoutAPIDIsThatOfWhoeverWritesToIt(t *testing.T) {
	dir := t.TempDir()
	n := newNode(t, Plan{Folders: []Folder{{Path: dir}}, Ranks: 2, First: true}, nil)
	host, _ := os.Hostname()
	ours := logTag(t, "ours", dir, "events.out.tfevents.1."+host)
	child, _ := startShell(t, "exec 3>>"+ours+"; "+waiter)
	reader, readErr := os.Open(ours)
	foreign, writeErr := os.OpenFile(logTag(t, "foreign", dir, "events.out.tfevents.2."+host), os.O_WRONLY, 0)
	check(t, errors.Join(readErr, writeErr))
	defer reader.Close()
	defer foreign.Close()
	n.add(child, 1)
	n.finishWith("1/1 1:ours")
}

func TestOneNodeReadsAFileOfTheRunsFolderWhoseWriterIsNotKnown(t *testing.T) {
	dir := t.TempDir()
	folders := []Folder{{Path: dir, RunsOwn: true}, {Path: dir}}
	first := startNode(t, Plan{Folders: folders, Ranks: 2, First: true}, nil)
	beside := startNode(t, Plan{Folders: folders, Ranks: 2, BesideFirst: true}, nil)
	logTag(t, "ended", dir, unknownWriter)
	logTag(t, "container", dir, "events.out.tfevents.1700000000.3f2a9c01b7de.1.0")
	logTag(t, "peer", dir, "events.out.tfevents.1700000000.another-node.400.0")
	first.finishWith("0 1:container", "0 1:ended")
	beside.finishWith()
}

func TestALaunchersRankIsKnownAfterItHasEnded(t *testing.T) {
	dir := t.TempDir()
	plan := privatePlan(dir)
	plan.Launcher = true
	plan.Ranks = 4
	var started []Process
	w := newWriters(plan, func() []Process { return started })
	var pids []int
	t.Run("while they run", func(t *testing.T) {
		for _, env := range []string{"TORCHELASTIC_RUN_ID=x RANK=3", "OMPI_COMM_WORLD_NODE_RANK=0 OMPI_COMM_WORLD_RANK=2", "RANK=1"} {
			child, rank := startShell(t, env+" "+waiter)
			started = append(started, Process{PID: child})
			pids = append(pids, rank)
		}
		w.look()
	})
	w.look()
	var got []string
	for _, pid := range pids {
		info, err := os.Stat(logTag(t, "loss", dir, nameOf(pid)))
		check(t, err)
		found, _ := w.of(candidate{}, info, true)
		text, _ := json.Marshal(found.worldRank)
		got = append(got, string(text))
	}
	if want := []string{"3", "2", "null"}; !slices.Equal(got, want) {
		t.Errorf("got the world ranks %q, want %q", got, want)
	}
}

func TestDamageIsOneWarningThatNamesTheFile(t *testing.T) {
	dir := t.TempDir()
	n := startNode(t, privatePlan(dir), nil)
	damaged := tb.AddScalar("loss", 2, 1)
	damaged[30] ^= 1
	appendTo(t, logTag(t, "loss", dir, "logs", unknownWriter), damaged, damaged, tb.AddScalar("loss", 3, 1))
	n.finishWith("0 1:loss", "0 3:loss", "0 lost 0:loss")
	n.wantWarning("logs/"+unknownWriter, "checksum")
}

func TestANamedFolderWithoutFilesIsAWarning(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "lgos")
	n := startNode(t, Plan{Folders: []Folder{{Path: missing, Named: true}}, Ranks: 1, First: true, Alone: true}, nil)
	n.finishWith()
	n.wantWarning(missing)
}

func TestLinksAndPipesAreNotRead(t *testing.T) {
	t.Parallel()
	dir, outside := t.TempDir(), t.TempDir()
	n := startNode(t, privatePlan(dir), nil)
	target := logTag(t, "outside", outside, unknownWriter)
	check(t, os.Symlink(target, filepath.Join(dir, nameOf(1))))
	check(t, os.Symlink(outside, filepath.Join(dir, "logs")))
	check(t, syscall.Mkfifo(filepath.Join(dir, nameOf(2)), 0o644))
	toLink, toPipe := logTag(t, "a", dir, unknownWriter+"a"), logTag(t, "b", dir, unknownWriter+"b")
	n.await(2)
	check(t, errors.Join(os.Remove(toLink), os.Symlink(target, toLink)))
	check(t, errors.Join(os.Remove(toPipe), syscall.Mkfifo(toPipe, 0o644)))
	n.finishWith("0 1:a", "0 1:b")
}

func TestOnlyWhatTheRanksAccountMayReadIsRead(t *testing.T) {
	if os.Geteuid() != 0 {
		testenv.Missing(t, "root, who alone can act as others")
	}
	dir := t.TempDir()
	check(t, errors.Join(os.Chmod(dir, 0o755), os.Chmod(filepath.Dir(dir), 0o755)))
	closed := filepath.Join(dir, "closed")
	plan := privatePlan(dir)
	plan.Folders = append(plan.Folders, Folder{Path: filepath.Join(closed, "logs"), Named: true})
	check(t, os.Mkdir(closed, 0o750))
	staged := t.TempDir()
	check(t, os.Chmod(logTag(t, "roots", staged, "logs", unknownWriter+"r"), 0o640))
	check(t, os.Chown(logTag(t, "groups", staged, "logs", unknownWriter+"g"), 0, 7))
	check(t, os.Chmod(filepath.Join(staged, "logs", unknownWriter+"g"), 0o640))

	n := startNode(t, plan, &syscall.Credential{Uid: 65534, Gid: 65534, Groups: []uint32{7}})
	for _, name := range []string{unknownWriter + "r", unknownWriter + "g"} {
		check(t, os.Chtimes(filepath.Join(staged, "logs", name), time.Now(), time.Now()))
		check(t, os.Rename(filepath.Join(staged, "logs", name), filepath.Join(dir, name)))
	}
	logTag(t, "closed", closed, "logs", unknownWriter)
	n.finishWith("0 1:groups")
	n.wantWarning(unknownWriter+"r", "permission denied")
}
