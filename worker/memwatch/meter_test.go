package memwatch

import (
	"bufio"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"ringside/internal/testenv"
	"ringside/spec"
)

const mebibyte spec.Memory = 1 << 20

const prelude = `
import mmap, os, sys
SIZE = 32 << 20

def touch(pages, write):
    for at in range(0, len(pages), mmap.PAGESIZE):
        if write:
            pages[at] = 1
        pages[at]

def fork(children, work):
    for _ in range(children):
        if os.fork() == 0:
            work()
            break
    os.write(1, b"ready\n")
    sys.stdin.read()
`

// measure runs Python under a shell, and returns a meter of the shell's descendants once each of them is ready.
func measure(t *testing.T, script string, processes int, limit spec.Memory) *Meter {
	if runtime.GOOS != "linux" {
		t.Skip("it needs Linux")
	}
	cmd := exec.Command("sh", "-c", `"$0" -S -c "$1"; true`, testenv.NeedTool(t, "python3"), prelude+script)
	cmd.Dir = t.TempDir()
	cmd.Stderr = t.Output()
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		stdin.Close()
		_ = cmd.Wait()
	})
	lines := bufio.NewScanner(stdout)
	for range processes {
		if !lines.Scan() {
			t.Fatal("the script ended")
		}
	}
	return New(cmd.Process.Pid, limit)
}

func TestPagesCountOnce(t *testing.T) {
	for name, c := range map[string]struct {
		script string
		over   bool
	}{
		"forked":        {"data = bytearray(SIZE); touch(data, True); fork(3, lambda: touch(data, False))", false},
		"shared memory": {"data = mmap.mmap(-1, SIZE); touch(data, True); fork(3, lambda: touch(data, False))", false},
		"copied":        {"data = bytearray(SIZE); touch(data, True); fork(3, lambda: touch(data, True))", true},
		"much shared":   {"data = mmap.mmap(-1, 3 * SIZE); touch(data, True); fork(3, lambda: None)", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			meter := measure(t, c.script, 4, 80*mebibyte)
			if look := meter.Look(); len(look) != 4 || look.Total() <= meter.limit {
				t.Fatalf("the counters are %v, want 4 processes whose sum is over the limit", look)
			}
			if excess := meter.Excess(); (excess != nil) != c.over {
				t.Errorf("the count is %v of %v, want it over: %v", meter.last.total, meter.limit, c.over)
			}
		})
	}
}

func TestMappedFileDoesNotCount(t *testing.T) {
	t.Parallel()
	meter := measure(t, `
with open("data", "w+b") as file:
    file.truncate(2 * SIZE)
    data = mmap.mmap(file.fileno(), 0)
touch(data, False)
fork(0, None)`, 1, 32*mebibyte)
	look := meter.Look()
	for _, counters := range meter.counters {
		if counters.shared >= 64*mebibyte {
			t.Skip("the temporary folder is in memory")
		}
		if counters.file < 64*mebibyte {
			t.Fatalf("the process maps %v of files, want 64M or more", counters.file)
		}
	}
	if len(look) != 1 || look.Total() > meter.limit {
		t.Errorf("the counters are %v, want one process under %v", look, meter.limit)
	}
	if counted := meter.countPages().Total(); counted == 0 || counted > meter.limit {
		t.Errorf("the count is %v, want some, and under %v", counted, meter.limit)
	}
}

func TestPagesAreCountedSoonerAfterGrowth(t *testing.T) {
	began := time.Now()
	each := func(held spec.Memory) map[int]resident {
		return map[int]resident{1: {anonymous: held}, 2: {anonymous: held}}
	}
	for _, c := range []struct {
		held   spec.Memory
		rested time.Duration
		want   bool
	}{
		{50, time.Hour, false},
		{65, 10 * time.Second, false},
		{65, time.Minute, true},
		{80, time.Second, false},
		{80, 2 * time.Second, true},
	} {
		meter := Meter{limit: 100, counters: each(c.held), last: count{total: 70, counters: each(60), at: began, took: time.Second}}
		if got := meter.countIsDue(began.Add(c.rested)); got != c.want {
			t.Errorf("with %d in each process after %v, a count is due: %v, want %v", c.held, c.rested, got, c.want)
		}
	}
}

func TestCountErrsLowWhereTheKernelTellsLess(t *testing.T) {
	counters := resident{anonymous: 50, file: 20}
	for name, c := range map[string]struct {
		rollup map[string]spec.Memory
		forked bool
		want   spec.Memory
	}{
		"freed lazily":        {map[string]spec.Memory{"Pss": 60, "Pss_Anon": 40, "Pss_Shmem": 5, "SwapPss": 2, "LazyFree": 10}, false, 37},
		"an old kernel":       {map[string]spec.Memory{"Pss": 60}, false, 40},
		"closed to us":        {nil, false, 50},
		"closed, and a child": {nil, true, 0},
	} {
		if got := proportional(c.rollup, counters, c.forked); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
