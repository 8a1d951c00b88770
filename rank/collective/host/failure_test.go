package host

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ringside/rank/collective"
	"ringside/rank/collective/collectivetest"
	"ringside/rank/device"
	"ringside/spec"
)

func codeOf(err error) string {
	if cause, ok := errors.AsType[*spec.Cause](err); ok {
		return cause.Code
	}
	return ""
}

func TestPeerThatLeavesFailsEveryOtherRank(t *testing.T) {
	for _, nodes := range []string{"aaaaa", "abcde", "aabbc"} {
		members := joinWorld(t, nodes, spec.Comm{Timeout: patient})
		members[2].Close()
		for rank, err := range collectivetest.Each(5, func(rank int) error { return members[rank].do(t, sum(1<<20)) }) {
			if rank != 2 && codeOf(err) != spec.CausePeerUnreachable {
				t.Errorf("%s: rank %d got %v", nodes, rank, err)
			}
		}
	}
}

func TestPeerThatHangsTimesOutAndIsNamed(t *testing.T) {
	for _, nodes := range []string{"aa", "ab"} {
		members := joinWorld(t, nodes, spec.Comm{Timeout: spec.Duration(50 * time.Millisecond)})
		err := members[0].do(t, sum(1))
		if cause, ok := errors.AsType[*spec.Cause](err); !ok || cause.Code != spec.CauseCollectiveTimeout || *cause.Rank != 1 {
			t.Errorf("%s: %v", nodes, err)
		}
		if again := members[0].do(t, sum(1)); !errors.Is(again, err) {
			t.Errorf("%s: the next call got %v", nodes, again)
		}
	}
}

func TestPeerThatNeverDialsTimesOut(t *testing.T) {
	members := joinWorld(t, "aa", spec.Comm{})
	members[1].joined["world.0"].group.Timeout = 20 * time.Millisecond
	if err := members[1].do(t, sum(1)); codeOf(err) != spec.CauseCollectiveTimeout {
		t.Fatal(err)
	}
}

func TestWhatARankSentBeforeItLeftIsDelivered(t *testing.T) {
	for _, nodes := range []string{"aa", "ab"} {
		members := joinWorld(t, nodes, spec.Comm{})
		for rank, m := range members {
			b := []byte{byte(7 - 7*rank)}
			err := m.do(t, collective.Call{Kind: collective.Broadcast, Send: device.HostBuffer(b), Recv: device.HostBuffer(b), Count: 1})
			err = errors.Join(err, m.Close())
			if err != nil || b[0] != 7 {
				t.Errorf("%s: rank %d has %v, %v", nodes, rank, b, err)
			}
		}
	}
}

func processorTime(t *testing.T) time.Duration {
	var usage unix.Rusage
	if err := unix.Getrusage(unix.RUSAGE_SELF, &usage); err != nil {
		t.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func TestWaitingRanksGiveUpTheirCoresUntilCancelled(t *testing.T) {
	members := joinWorld(t, "aaaabbbb", spec.Comm{Timeout: patient})
	const wait = 400 * time.Millisecond
	ctx, cancel := context.WithTimeout(t.Context(), wait)
	defer cancel()
	before := processorTime(t)
	for rank, err := range collectivetest.Each(7, func(rank int) error { return members[rank].Start(ctx, sum(1)) }) {
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("rank %d got %v", rank, err)
		}
	}
	if used := processorTime(t) - before; used > wait/4 {
		t.Errorf("seven ranks used %v of processor time to wait for %v", used, wait)
	}
}

func TestNoWakeUpIsLostWithManyMoreRanksThanCores(t *testing.T) {
	members := joinWorld(t, strings.Repeat("a", 24), spec.Comm{})
	mustAll(t, len(members), func(rank int) error {
		return members[rank].do(t, slices.Repeat([]collective.Call{sum(2)}, 200)...)
	})
}

func TestSpinShrinksWhileItFailsAndRecoversWhenItPays(t *testing.T) {
	var s spinner
	giveUp := func() {
		for again := true; again; {
			again = s.again()
		}
	}
	for range probeEvery - 1 {
		giveUp()
		if s.allowed() != minSpin {
			t.Fatalf("after %d sleeps it spins for %v", s.sleeps, s.allowed())
		}
	}
	giveUp()
	for range triesPerClockRead {
		s.again()
	}
	s.progressed()
	if s.budget != maxSpin {
		t.Fatalf("after a probe that paid it spins for %v", s.budget)
	}
}

func TestCallsThatDifferAreAnErrorThatShowsBoth(t *testing.T) {
	for want, change := range map[string]func(*collective.Call){
		"all_reduce of 3 float with sum": func(c *collective.Call) { c.Count = 3 },
		"all_reduce of 0 float with sum": func(c *collective.Call) { c.Count = 0 },
		"all_reduce of 4 int32 with sum": func(c *collective.Call) { c.Type = device.Int32 },
		"all_reduce of 4 float with max": func(c *collective.Call) { c.Op = collective.Max },
		"all_gather of 2 float": func(c *collective.Call) {
			c.Kind = collective.AllGather
			c.Count = 2
		},
	} {
		for _, nodes := range []string{"aa", "ab"} {
			members := joinWorld(t, nodes, spec.Comm{})
			calls := []collective.Call{sum(4), sum(4)}
			change(&calls[1])
			errs := collectivetest.Each(2, func(rank int) error { return members[rank].do(t, calls[rank]) })
			if errs[0] == nil || errs[1] == nil {
				t.Fatalf("%s over %s: %v", want, nodes, errs)
			}
			if text := errors.Join(errs...).Error(); !strings.Contains(text, "different calls") || !strings.Contains(text, want) {
				t.Errorf("%s over %s: %s", want, nodes, text)
			}
		}
	}
}

func TestMessageLeftFromAnEarlierCallIsNotTakenForThisOne(t *testing.T) {
	members := joinWorld(t, "aa", spec.Comm{})
	errs := collectivetest.Each(2, func(rank int) error {
		first, second := sum(1), sum(1)
		first.Kind = collective.Broadcast
		first.Root = rank
		second.Kind = collective.Broadcast
		return members[rank].do(t, first, second)
	})
	if errs[1] == nil || !strings.Contains(errs[1].Error(), "(call 1)") {
		t.Fatal(errs)
	}
}

func TestImpossibleCallIsRefused(t *testing.T) {
	for want, change := range map[string]func(*collective.Call){
		"needs buffers of 20 and 20 bytes": func(c *collective.Call) { c.Count = 5 },
		"root 1 is not one of 1": func(c *collective.Call) {
			c.Kind = collective.Reduce
			c.Root = 1
		},
		"to 3 and from 0": func(c *collective.Call) {
			c.Kind = collective.SendRecv
			c.To = 3
		},
		"sends to itself": func(c *collective.Call) {
			c.Kind = collective.SendRecv
			c.From = collective.Nobody
		},
		"no such call": func(c *collective.Call) { c.Op = 9 },
	} {
		call := sum(4)
		change(&call)
		if err := joinWorld(t, "a", spec.Comm{})[0].do(t, call); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestStrayConnectionIsRefusedAndDisturbsNothing(t *testing.T) {
	members := joinWorld(t, "abb", spec.Comm{})
	target := members[2].joined["world.0"].endpoints[2]
	for network, address := range map[string]string{"tcp": target.TCP, "unix": target.Local} {
		if address == "" {
			continue
		}
		for _, hello := range [][]byte{
			[]byte("GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"),
			make([]byte, helloBytes),                                // rank 0, without the secret
			slices.Concat(target.Secret, []byte{9, 0, 0, 0, 0}),     // the secret, from no member
			slices.Concat(target.Secret, []byte{0, 0, 0, 0, lanes}), // and for no lane
			nil, // says nothing, and stays
		} {
			conn, err := net.Dial(network, address)
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			if hello == nil {
				continue
			}
			if _, err := conn.Write(hello); err != nil {
				t.Fatal(err)
			}
			if n, err := conn.Read(make([]byte, 1)); n > 0 || (!errors.Is(err, io.EOF) && !errors.Is(err, unix.ECONNRESET)) {
				t.Errorf("%s: %q was answered with %d bytes, %v", network, hello, n, err)
			}
		}
	}
	mustAll(t, 3, func(rank int) error { return members[rank].do(t, sum(1<<16)) })
}
