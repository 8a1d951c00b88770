package batcher

import (
	"fmt"
	"testing"

	"ringside/spec"
	"ringside/wire"
)

func bodyOf(t *testing.T, b *Batcher) (body wire.BatchBody) {
	t.Helper()
	batch, err := b.Cut()
	if err != nil {
		t.Fatal(err)
	}
	if err := wire.Unpack(batch.Body, &body); err != nil {
		t.Fatal(err)
	}
	return body
}

func logAt(offset int64, text string) wire.Output {
	return wire.Output{Position: wire.Position{Stream: wire.StreamLog, Offset: offset}, Data: []byte(text)}
}

func TestAGapStatesItsReason(t *testing.T) {
	for _, c := range []struct {
		start, end int64
		want       string
	}{
		{100, 5000, wire.GapDisk},
		{wire.LogHeadBytes + 100, wire.LogHeadBytes + 5000, wire.GapDisk},
		{100, wire.SpoolFileBytes, wire.GapRestore},
		{wire.LogHeadBytes - 2, wire.LogHeadBytes + wire.SpoolFileBytes, wire.GapRankQuota},
		{100, 100, ""},
	} {
		b := New("attempt", "node", &spec.Spec{Kind: spec.KindCommand}, NewWatches())
		b.Add(logAt(c.start-1, "\n"), Process{})
		b.Add(logAt(c.end, "after\n"), Process{})
		if got := bodyOf(t, b).Pieces[1].Gap; got != c.want {
			t.Errorf("from %d to %d the reason is %q, want %q", c.start, c.end, got, c.want)
		}
	}
}

func TestAnExecSessionsOutputGivesNoResults(t *testing.T) {
	for _, execSession := range []bool{false, true} {
		b := New("attempt", "node", &spec.Spec{Kind: spec.KindCommand, Nodes: 1, RanksPerNode: 1}, NewWatches())
		b.Add(logAt(0, "step 1 loss nan\n"), Process{ExecSession: execSession})
		body := bodyOf(t, b)
		want := 3
		if execSession {
			want = 0
		}
		if got := len(body.Series) + len(body.Values) + len(body.Pieces[0].Warnings); got != want {
			t.Errorf("exec session %v: got %d of a series, a rank's values and a warning, want %d", execSession, got, want)
		}
	}
}

func TestTheLimitOnSeriesIsForEachProcess(t *testing.T) {
	const processes, names = 8, 30
	b := New("attempt", "node", &spec.Spec{Kind: spec.KindCommand}, NewWatches())
	for process := range processes {
		var records []byte
		for name := range names {
			records = fmt.Appendf(records, `{"step": 1, "s%d_%d": 1}`+"\n", process, name)
		}
		b.Add(wire.Output{Position: wire.Position{Process: process, Stream: wire.StreamMetrics}, Data: records}, Process{Rank: process})
	}
	if got := len(bodyOf(t, b).Series); got != processes*names {
		t.Errorf("the batch has %d series, want %d", got, processes*names)
	}
}
