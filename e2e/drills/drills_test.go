package drills

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// A drill is given up after this long, which is far beyond the targets.
const giveUp = 60 * time.Second

func TestDrills(t *testing.T) {
	c := startCluster(t)
	seed := testcluster.Must(strconv.ParseUint(cmp.Or(os.Getenv("RINGSIDE_TEST_SEED"), "1"), 10, 64))(t)
	sessions := shortPlan(seed)
	if testenv.Full() {
		sessions = fullPlan(seed)
	}

	var results table
	conduct := func(t *testing.T, s *session, started func()) { c.conduct(t, s, started, &results) }
	shared := slices.DeleteFunc(slices.Clone(sessions), func(s *session) bool { return s.alone })
	together(t, shared, func(s *session) string { return s.label }, conduct)
	for _, s := range sessions {
		if s.alone {
			t.Run(s.label, func(t *testing.T) { conduct(t, s, func() {}) })
		}
	}

	t.Logf("RINGSIDE_TEST_SEED=%d\n%s", seed, &results)
	if got := results.count(right); 100*got < 99*len(results.rows) {
		t.Errorf("%d of %d drills are right, want 99%%", got, len(results.rows))
	}
}

// conductor takes a run through its drills. It talks to plant.py through the files in dir.
type conductor struct {
	*watcher
	t      *testing.T
	dir    string
	drills []*drill
}

func (c *cluster) conduct(t *testing.T, s *session, started func(), results *table) {
	// Ranks write there until they are killed, which may be after this subtest has ended.
	dir := testcluster.Must(os.MkdirTemp(c.Home, "drill"))(t)
	k := &conductor{watcher: c.start(t, s.job, []string{"plant.py"}, dir), t: t, dir: dir, drills: s.drills}
	started()
	// Ranks may truly wait for one that is slow to start.
	k.awaitWithdrawal()
	began := time.Now()
	for _, d := range s.drills {
		if k.plant(d) {
			k.awaitName(d)
			k.recover(d)
		}
	}

	for _, seen := range assign(k.sightings(), s.drills) {
		if seen.Code != spec.CauseHang || seen.at.After(began) {
			t.Errorf("no fault explains %s", seen)
		}
	}
	if k.hasEnded() {
		t.Logf("the run ended: %s", k.run().Reason)
	}
	for _, d := range s.drills {
		got, decisive := d.grade(k.run())
		results.add(row{session: s, drill: d, outcome: got, decisive: decisive})
		t.Logf("%s on rank %d at step %d: %s: %s", d.name, d.order.Rank, d.strike.Step, got, decisive.Evidence)
		if got != right {
			t.Logf("planted %+v, and saw %v", d.strike, d.sightings)
		}
		if got == wrong {
			t.Errorf("%s on rank %d got a wrong name: %s", d.name, d.order.Rank, decisive)
		}
	}
}

// plant orders a fault, and reports whether it began.
func (k *conductor) plant(d *drill) bool {
	d.order.Step = k.step(d) + d.delay
	path := filepath.Join(k.dir, "order")
	if err := os.WriteFile(path+".new", testcluster.Must(json.Marshal(d.order))(k.t), 0o644); err != nil {
		k.t.Fatal(err)
	}
	if err := os.Rename(path+".new", path); err != nil {
		k.t.Fatal(err)
	}
	hasStruck := func() bool { return k.read(fmt.Sprint("struck-", d.order.Number), &d.strike) }
	if !k.await(testenv.Patience, hasStruck) {
		k.t.Errorf("%s never began on rank %d", d.name, d.order.Rank)
		return false
	}
	return true
}

func (k *conductor) awaitName(d *drill) {
	k.await(giveUp, func() bool {
		assign(k.sightings(), k.drills)
		got, _ := d.grade(k.run())
		return got == right || got == wrong
	})
	d.steps = k.step(d) - d.strike.Step + 1
}

// recover ends a fault, and returns once the run is ready for the next.
func (k *conductor) recover(d *drill) {
	if d.fault == timeout || d.fault == gone {
		k.await(giveUp, k.hasEnded)
	}
	if d.fatal {
		return
	}
	if err := os.Remove(filepath.Join(k.dir, "order")); err != nil {
		k.t.Fatal(err)
	}
	released := time.Now()
	if d.family == hangs {
		if err := syscall.Kill(d.strike.PID, syscall.SIGCONT); err != nil {
			k.t.Errorf("release rank %d: %v", d.order.Rank, err)
		}
		k.awaitWithdrawal()
		d.over = time.Now()
		d.withdrawal = d.over.Sub(released)
	}
	steps := int64(2)
	if d.family == nans {
		steps = 15 // so that the script has logged the NaN, which must not bring another name
	}
	target := k.step(d) + steps
	if !k.await(testenv.Patience, func() bool { return k.step(d) >= target }) {
		k.t.Errorf("the run did not go on after %s", d.name)
	}
}

func (k *conductor) awaitWithdrawal() {
	if !k.await(giveUp, func() bool { return !k.warnsOfHang() }) {
		k.t.Errorf("the ranks have moved on, but the warnings are still %+v", k.run().Warnings)
	}
}

// step is the last that the drill's rank has finished.
func (k *conductor) step(d *drill) (step int64) {
	k.read(fmt.Sprint("step-", max(d.order.Rank, 0)), &step)
	return step
}

// read reports whether plant.py has written a file.
func (k *conductor) read(name string, value any) bool {
	data, err := os.ReadFile(filepath.Join(k.dir, name))
	if err != nil {
		return false
	}
	if err := json.Unmarshal(data, value); err != nil {
		k.t.Fatalf("read %s: %v", name, err)
	}
	return true
}
