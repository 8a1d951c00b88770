package ingest_test

import (
	"fmt"
	"log/slog"
	"math"
	"strings"
	"sync"
	"testing"

	"ringside/internal/testenv/testdb"
	"ringside/scheduler/lifecycle"
	"ringside/scheduler/placement"
	"ringside/server/ingest"
	"ringside/server/nodes"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
	"ringside/worker/batcher"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var discard = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// job is an attempt with one rank on each of its nodes, n0 and up.
type job struct {
	*testing.T
	db        *store.Store
	run       *store.Run
	attemptID string
}

func onEachDatabase(t *testing.T, ranks int, test func(*job)) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		j := &job{T: t, db: must(store.Open(t.Context(), location))}
		t.Cleanup(func() { j.db.Close() })
		doc := must(spec.Parse(fmt.Appendf(nil, "{kind: command, command: x, nodes: %d}", ranks)))
		j.run = &store.Run{Kind: spec.KindCommand, State: spec.Queued, Spec: doc.Spec}
		where := lifecycle.Placement{Device: spec.DeviceCPU}
		for rank := range ranks {
			must(0, nodes.New(j.db, "server", nil, discard).Register(t.Context(), wire.Hello{Name: nodeOf(rank), Device: spec.DeviceCPU, Slots: 1}))
			where.Allocations = append(where.Allocations, placement.Allocation{Node: nodeOf(rank), Slots: []int{0}})
		}
		must(0, j.db.Write(t.Context(), func(tx *store.Tx) error {
			must(0, tx.AddRun(j.run))
			must(0, lifecycle.Start(tx, j.run, where))
			j.attemptID = must(tx.AttemptOf(j.run.ID, 1)).ID
			return nil
		}))
		test(j)
	})
}

func nodeOf(rank int) string { return fmt.Sprint("n", rank) }

func (j *job) server() *ingest.Ingest { return ingest.New(j.db, store.DefaultRunLogQuota, discard) }

func (j *job) parser(rank int) *batcher.Batcher {
	return batcher.New(j.attemptID, nodeOf(rank), &j.run.Spec, batcher.NewWatches())
}

func (j *job) output(rank int, offset int64, text string) wire.Output {
	return wire.Output{Position: wire.Position{AttemptID: j.attemptID, Process: rank, Stream: wire.StreamLog, Offset: offset}, Data: []byte(text)}
}

func (j *job) batch(b *batcher.Batcher, rank int, text string) wire.Batch {
	b.Add(j.output(rank, b.NextByte(rank, wire.StreamLog), text), batcher.Process{Rank: rank})
	return must(b.Cut())
}

func read[T any](j *job, query func(store.Reader) (T, error)) T {
	return must(store.Get(j.Context(), j.db, query))
}

func (j *job) facts() []store.PendingFact {
	return read(j, func(r store.Reader) ([]store.PendingFact, error) { return r.PendingFacts(j.attemptID, 10) })
}

func (j *job) wantLog(rank int, want string) {
	j.Helper()
	var got string
	for chunk, err := range j.db.Log(j.Context(), store.LogFilter{RunID: j.run.ID, Rank: &rank, Until: math.MaxInt64}) {
		got += string(must(chunk, err).Data)
	}
	if got != want {
		j.Errorf("rank %d's log is %q, want %q", rank, got, want)
	}
}

func (j *job) loss(rank int) string {
	filter := store.MetricFilter{RunID: j.run.ID, Rank: &rank, ToStep: math.MaxInt64, Until: math.MaxInt64}
	if rank == store.WholeRun {
		return fmt.Sprint(must(store.Get(j.Context(), j.db, func(r store.Reader) ([]spec.Series, error) { return r.Metrics(filter) }))[0].Points)
	}
	return fmt.Sprint(must(j.db.RankValues(j.Context(), filter))[0].Points)
}

func TestABatchSentToTwoServersAtOnceIsStoredOnce(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		servers, parser, want := []*ingest.Ingest{j.server(), j.server()}, j.parser(0), ""
		for i := range 20 {
			line := fmt.Sprintln("line", i)
			batch := j.batch(parser, 0, line)
			want += line
			var sending sync.WaitGroup
			for _, server := range append(servers, servers...) {
				sending.Go(func() { server.Batch(j.Context(), "n0", batch) })
			}
			sending.Wait()
		}
		j.wantLog(0, want)
	})
}

func TestAnUpgradedWorkerResumesInTheLineThatTheServerWasParsing(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		server, parser := j.server(), j.parser(0)
		must(server.Raw("n0").Output(j.Context(), []wire.Output{j.output(0, 0, "step 1 loss 0.5\nstep 2 lo")}))
		const whole = "step 1 loss 0.5\nstep 2 loss 0.25\n"
		receipt := server.Batch(j.Context(), "n0", j.batch(parser, 0, whole))
		if receipt.Resume == nil {
			j.Fatal("a batch from the start was taken, want a place to resume from")
		}
		must(0, parser.Resume(*receipt.Resume))
		server.Batch(j.Context(), "n0", j.batch(parser, 0, whole[parser.NextByte(0, wire.StreamLog):]))
		j.wantLog(0, whole)
		if got, want := j.loss(store.WholeRun), "[{1 0.5} {2 0.25}]"; got != want {
			j.Errorf("the loss is %s, want %s", got, want)
		}
	})
}

func TestEachRankKeepsItsValuesAndTheRunTheLowestRanks(t *testing.T) {
	onEachDatabase(t, 2, func(j *job) {
		server := j.server()
		server.Batch(j.Context(), "n1", j.batch(j.parser(1), 1, "step 1 loss 7\n"))
		server.Batch(j.Context(), "n0", j.batch(j.parser(0), 0, "step 1 loss 3\nstep 2 loss 2\n"))
		for rank, want := range map[int]string{store.WholeRun: "[{1 3} {2 2}]", 0: "[{1 3} {2 2}]", 1: "[{1 7}]"} {
			if got := j.loss(rank); got != want {
				j.Errorf("rank %d's loss is %s, want %s", rank, got, want)
			}
		}
	})
}

func TestANodeCannotWriteAnotherNodesLog(t *testing.T) {
	onEachDatabase(t, 2, func(j *job) {
		server := j.server()
		server.Batch(j.Context(), "n0", j.batch(j.parser(1), 1, "from a node of the run\n"))
		server.Batch(j.Context(), "n9", j.batch(j.parser(1), 1, "from another node\n"))
		server.Batch(j.Context(), "n1", j.batch(j.parser(1), 1, "its own\n"))
		j.wantLog(1, "its own\n")
	})
}

func TestABatchThatCannotBeReadFailsItsAttemptAndIsNotSentAgain(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		batch := j.batch(j.parser(0), 0, "text\n")
		batch.Body = []byte("not zstd")
		if receipt := j.server().Batch(j.Context(), "n0", batch); receipt.Retry || receipt.Resume != nil {
			j.Errorf("the receipt is %+v, want one that lets the node move on", receipt)
		}
		facts := j.facts()
		if len(facts) != 1 || must(facts[0].Decode()).Failure == nil {
			j.Errorf("the facts are %+v, want one failure", facts)
		}
	})
}

func TestRanksValuesPastTheQuotaKeepBothEndsAndWarn(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		server, parser := ingest.New(j.db, 250, discard), j.parser(0) // A step's values are about 55 bytes.
		for step := range 10 {
			server.Batch(j.Context(), "n0", j.batch(parser, 0, fmt.Sprintf("step %d loss 1\n", step)))
		}
		if got := j.loss(0); !strings.HasPrefix(got, "[{0 1} ") || !strings.HasSuffix(got, " {9 1}]") || strings.Contains(got, "{5 1}") {
			j.Errorf("the rank's loss is %s, want its ends without its middle", got)
		}
		facts := j.facts()
		if len(facts) == 0 || must(facts[0].Decode()).Warnings[0].Code != spec.CauseSeriesDropped {
			j.Errorf("the facts are %+v, want a warning of dropped series", facts)
		}
	})
}
