package e2e

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// specMaker draws specs whose sizes spread over many decades, on both sides of each limit.
type specMaker struct{ *rand.Rand }

// upTo is as likely to give any number of digits, and often gives the most.
func (m specMaker) upTo(most int) int {
	if m.IntN(5) == 0 {
		return most
	}
	return int(math.Pow(float64(most), m.Float64()))
}

// text is of characters that JSON leaves alone, or of those that it writes six times as long.
func (m specMaker) text(most int) string {
	return strings.Repeat([]string{"x", "<"}[m.IntN(2)], m.upTo(most))
}

func (m specMaker) aliases(format string, most int) string {
	var list strings.Builder
	for i := range m.upTo(most) - 1 {
		fmt.Fprintf(&list, ", "+format, i)
	}
	return list.String()
}

func (m specMaker) spec(slots int) string {
	var text strings.Builder
	fmt.Fprintf(&text, "kind: command\nnodes: %d\nranks_per_node: %d\ngrace: 1s\n", m.upTo(2), m.upTo(slots))
	fmt.Fprintf(&text, "command: \"echo aaaa; exec sleep 1000 # %s\"\n", m.text(140_000))
	if m.IntN(2) == 0 {
		fmt.Fprintf(&text, "env: {V: &v %q%s}\n", m.text(140_000), m.aliases("V%d: *v", 4000))
	}
	if m.IntN(3) == 0 {
		pattern := fmt.Sprintf("(?:%s){%d}", strings.Repeat("a?", m.upTo(100)), m.upTo(1000))
		fmt.Fprintf(&text, "expect: [&e {log: {match: %q}}%s]\n", pattern, strings.Repeat(", *e", m.upTo(25)-1))
	}
	if m.IntN(4) == 0 {
		fmt.Fprintf(&text, "readers_per_node: %d\n", m.upTo(8))
	}
	if !strings.Contains(text.String(), "expect:") && m.IntN(2) == 0 {
		fmt.Fprintf(&text, "expect: [&e {log: {match: '%s'}}%s]\n", m.costlyPattern(), strings.Repeat(", *e", m.upTo(100)-1))
	}
	return text.String()
}

// costlyPattern is short, and may cost much to parse or to hold.
func (m specMaker) costlyPattern() string {
	return []string{
		"(?i)" + strings.Repeat("[B-\U0001E942]", m.upTo(120)),
		"(?i)" + strings.Repeat(`[B-\x{1E942}]`, m.upTo(70)),
		"(?i)" + strings.Repeat(`\pL`, m.upTo(199)),
		fmt.Sprintf(`^\pL{%d}$`, m.upTo(990)),
		fmt.Sprintf(`^(?:\b){%d}\pL$`, m.upTo(990)),
	}[m.IntN(5)]
}

func peakBytes(t *testing.T, process *testcluster.Process) int {
	t.Helper()
	peak := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindStringSubmatch(readFile(t, fmt.Sprintf("/proc/%d/status", process.PID())))
	return testcluster.Must(strconv.Atoi(peak[1]))(t) << 10
}

var namesALimit = regexp.MustCompile(`over the limit of|past the limit of|of 128 KiB`)

func TestAnySpecIsRefusedByNameOrCanBeRunAndCancelled(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector's memory is not the server's")
	}
	specs, slots := 16, 16
	if testenv.Full() {
		specs, slots = 300, 256
	}
	c := testcluster.Start(t, testcluster.Options{Slots: slots})
	refused := 0
	for seed := range uint64(specs) {
		status, answer := post(c, testcluster.AdminToken, "/api/v1/runs", specMaker{rand.New(rand.NewPCG(seed, 14))}.spec(slots))
		if status != http.StatusCreated {
			refused++
			if !namesALimit.MatchString(answer) {
				t.Errorf("seed %d got %d, which names no limit: %.500s", seed, status, answer)
			}
			continue
		}
		run := decode[spec.Run](t, answer)
		c.AwaitLog(run, "aaaa", run.Spec.Processes())
		testcluster.Must(c.Client.Cancel(c.Context(), run.ID))(t)
		c.Finish(run, spec.Cancelled)
	}
	peak := peakBytes(t, c.Server)
	t.Logf("%d of %d specs were refused; the server's peak was %d MB", refused, specs, peak/1e6)
	if refused == 0 || refused > specs*2/3 {
		t.Errorf("%d of %d specs were refused, which shows too little", refused, specs)
	}
	if peak > 500e6 {
		t.Errorf("the server took %d MB, want under 500", peak/1e6)
	}
	for name, worker := range c.Workers {
		if joins := strings.Count(worker.Stderr.String(), "joined the cluster"); joins != 1 {
			t.Errorf("%s joined %d times", name, joins)
		}
	}
}

// slowPattern is within the limit on size, and matches a few kB a second.
const slowPattern = "(?:a?a?a?a?a?a?a?a?a?){1000}b"

func TestAPatternThatIsSlowOnLongLinesFailsItsRun(t *testing.T) {
	if testing.Short() {
		t.Skip("one line takes minutes under the race detector")
	}
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	line := strings.Repeat(strings.Repeat("a", 999)+" ", 32)
	run := c.Submit("{kind: command, expect: [{log: {absent: %q}}], command: 'for i in 1 2 3 4 5 6 7 8; do echo %s; done; sleep 1000'}", slowPattern, line)
	wantCause(t, c.Finish(run, spec.Failed), spec.CauseBadInput, -1, "under 50 kB/s")
}

func TestALastLineWithNoEndIsMatchedOnlyIfThatCostsLittle(t *testing.T) {
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	const job = "{kind: command, expect: [{log: {match: %q}}], command: 'printf %s'}"
	long := strings.Repeat("a", 16_000) + "b"
	c.Finish(c.Submit(job, "a+b", long), spec.Succeeded)
	c.Finish(c.Submit(job, slowPattern, "aaab"), spec.Succeeded)
	run := c.Finish(c.Submit(job, slowPattern, long), spec.Failed)
	if len(run.Checks) != 1 {
		t.Fatalf("got the checks %+v, want one", run.Checks)
	}
	wantText(t, run.Checks[0].Detail, "end it with a newline")
}
