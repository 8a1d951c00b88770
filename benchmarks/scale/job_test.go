package scale

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"ringside/internal/simfleet"
	"ringside/spec"
	"ringside/wire"
	"ringside/worker/shipper"
	"ringside/worker/spool"
)

const (
	stepsPerSecond = 4
	stepTime       = time.Second / stepsPerSecond
	loadSeconds    = 20
	loadSteps      = loadSeconds * stepsPerSecond
)

// stepOutput is what a rank writes in a step: a line and a progress bar, and a metrics record. No two ranks have the same values.
func stepOutput(rank, step int) (log, record []byte) {
	random := rand.New(rand.NewPCG(uint64(rank), uint64(step)))
	loss := 2 + random.Float64()
	rate := 3.9 + random.Float64()/5
	norm := random.Float64()
	log = fmt.Appendf(nil, "step %d loss %.4f lr 3.0e-04\n\r %2d%%|████▌     | %d/5000 [00:%02d<20:%02d, %.2fit/s]\r",
		step, loss, step/50, step, step/stepsPerSecond, 59-step/stepsPerSecond, rate)
	record = fmt.Appendf(nil, `{"step": %d, "loss": %.4f, "grad_norm": %.4f}`+"\n", step, loss, norm)
	return log, record
}

// recording has a node's batches, one for each second. That is the pause that a busy server asks for.
type recording struct {
	probedRanks int // the job's size, or 0 if it has no probe
	batches     []wire.Batch
	printed     []int // the bytes that the script wrote, in each batch; the probe's do not count
	shipped     chan struct{}
}

// recorded keeps the recordings by their probedRanks, and then by a node's place in the job.
var recorded = map[int][]*recording{}

// record makes nodes' batches ahead, since 2,048 nodes' parsing does not fit beside the server.
func record(b *testing.B, nodes int, probed bool) []*recording {
	probedRanks := 0
	if probed {
		probedRanks = nodes * gpusPerNode
	}
	var recorders errgroup.Group
	recorders.SetLimit(runtime.GOMAXPROCS(0))
	for place := len(recorded[probedRanks]); place < nodes; place++ {
		r := &recording{probedRanks: probedRanks, shipped: make(chan struct{}, 1)}
		recorded[probedRanks] = append(recorded[probedRanks], r)
		recorders.Go(func() error { return r.make(b.Context(), place) })
	}
	if err := recorders.Wait(); err != nil {
		b.Fatal(err)
	}
	return recorded[probedRanks]
}

// make has the worker's own shipper read a real spool. The recording stands in for the server.
func (r *recording) make(ctx context.Context, place int) error {
	dir, err := os.MkdirTemp("", "ringside-spool")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ship := shipper.New("node", slog.Default())
	source := ship.Open("", dir)
	allocation := &wire.Allocation{Spec: spec.Spec{Kind: spec.KindCommand, Launch: spec.LaunchPerRank}}
	writers := map[wire.Position]*spool.Writer{}
	for rank := place * gpusPerNode; rank < (place+1)*gpusPerNode; rank++ {
		allocation.Processes = append(allocation.Processes, wire.Process{ID: rank, Rank: rank})
		for _, stream := range []wire.Stream{wire.StreamLog, wire.StreamMetrics, wire.StreamProbe} {
			writer := spool.NewWriter(spool.Dir(dir, rank, stream), spool.Limits{Segment: spool.SegmentBytes})
			defer writer.Close()
			writers[wire.Position{Process: rank, Stream: stream}] = writer
		}
	}
	source.Describe(allocation)
	for second := range loadSeconds {
		printed := 0
		for _, output := range nodeOutput(place*gpusPerNode, second*stepsPerSecond, stepsPerSecond) {
			if err := writers[output.Position].Append(output.Data); err != nil {
				return err
			}
			source.Wrote(output.Process)
			printed += len(output.Data)
		}
		r.printed = append(r.printed, printed)
		if r.probedRanks > 0 {
			if err := r.addProbe(source, writers, place, second); err != nil {
				return err
			}
		}
		r.shipOne(ctx, ship)
	}
	return nil
}

// addProbe adds a second of the probes' series. Nodes take turns with their summaries.
func (r *recording) addProbe(source *shipper.Source, writers map[wire.Position]*spool.Writer, place, second int) error {
	firstRank := place * gpusPerNode
	for rank := firstRank; rank < firstRank+gpusPerNode; rank++ {
		if err := writers[wire.Position{Process: rank, Stream: wire.StreamProbe}].Append(probeLine(rank, second*stepsPerSecond)); err != nil {
			return err
		}
	}
	if (place+second)%summaryEverySeconds != 0 {
		return nil
	}
	packed, err := wire.Pack(nodeSummary(firstRank, r.probedRanks, (second+1)*stepsPerSecond))
	source.Summarize(packed)
	return err
}

// shipOne connects the shipper for one batch, so that the batch has a whole second's output.
func (r *recording) shipOne(ctx context.Context, ship *shipper.Shipper) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		<-r.shipped
		cancel()
	}()
	_ = ship.Ship(ctx, r) // It ends only by the cancel.
}

func (*recording) TakesBatches() bool { return true }

func (*recording) TakesProbe() bool { return true }

func (*recording) SendOutput(context.Context, []wire.Output) ([]wire.Ack, error) {
	return nil, errors.ErrUnsupported
}

func (r *recording) SendBatch(_ context.Context, _ string, frame []byte) (wire.Receipt, error) {
	batch, err := wire.DecodeBatch(frame)
	r.batches = append(r.batches, batch)
	r.shipped <- struct{}{}
	return wire.Receipt{}, err
}

// nodeOutput is some steps of a node's ranks, with an entry for each stream and no offsets.
func nodeOutput(firstRank, firstStep, steps int) (outputs []wire.Output) {
	for rank := firstRank; rank < firstRank+gpusPerNode; rank++ {
		logs := wire.Output{Position: wire.Position{Process: rank, Stream: wire.StreamLog}}
		records := wire.Output{Position: wire.Position{Process: rank, Stream: wire.StreamMetrics}}
		for step := firstStep; step < firstStep+steps; step++ {
			log, record := stepOutput(rank, step)
			logs.Data = append(logs.Data, log...)
			records.Data = append(records.Data, record...)
		}
		outputs = append(outputs, logs, records)
	}
	return outputs
}

// job is the printing of all nodes. Their steps are spread evenly over a second.
type job struct {
	start      time.Time
	nodes      int
	recordings []*recording
	// What the server has confirmed:
	rankSteps, printed atomic.Int64
}

func (j *job) printedAt(rank, step int) time.Time {
	phase := time.Second * time.Duration(rank/gpusPerNode) / time.Duration(j.nodes)
	return j.start.Add(phase + time.Duration(step)*stepTime)
}

// sendBatches replays a node's recording, one batch in flight at a time. Each leaves a whole second after its first line.
func (j *job) sendBatches(ctx context.Context, b *testing.B, node *simfleet.Node) {
	r := j.recordings[node.FirstRank/gpusPerNode]
	for second, batch := range r.batches {
		if !sleepUntil(ctx, j.printedAt(node.FirstRank, (second+1)*stepsPerSecond)) {
			return
		}
		batch.AttemptID = node.AttemptID
		frame, _ := batch.Encode() // It was decoded from a frame.
		node.SendBinary(frame)
		select {
		case stored := <-node.Answers:
			if !stored {
				b.Errorf("rank %d's batch %d was not stored", node.FirstRank, second)
				return
			}
		case <-ctx.Done():
			return
		}
		j.rankSteps.Add(gpusPerNode * stepsPerSecond)
		j.printed.Add(int64(r.printed[second]))
	}
}

// sleepUntil reports false if ctx ended first.
func sleepUntil(ctx context.Context, moment time.Time) bool {
	select {
	case <-time.After(time.Until(moment)):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// sendRaw sends as a released worker does: all that it has, whenever its window has room.
func (j *job) sendRaw(ctx context.Context, node *simfleet.Node) {
	type frame struct{ steps, printed int }
	var inFlight []frame
	offsets := map[wire.Position]int64{}
	for next := 0; next < loadSteps || len(inFlight) > 0; {
		var due <-chan time.Time
		if next < loadSteps && len(inFlight) < simfleet.RawWindow {
			due = time.After(time.Until(j.printedAt(node.FirstRank, next)))
		}
		select {
		case <-due:
			sent := frame{steps: min(1+int(time.Since(j.printedAt(node.FirstRank, next))/stepTime), loadSteps-next)}
			outputs := nodeOutput(node.FirstRank, next, sent.steps)
			for i, output := range outputs {
				outputs[i].AttemptID = node.AttemptID
				outputs[i].Offset = offsets[output.Position]
				offsets[output.Position] += int64(len(output.Data))
				sent.printed += len(output.Data)
			}
			node.Send(wire.FromWorker{Output: outputs})
			inFlight = append(inFlight, sent)
			next += sent.steps
		case <-node.Answers:
			j.rankSteps.Add(int64(gpusPerNode * inFlight[0].steps))
			j.printed.Add(int64(inFlight[0].printed))
			inFlight = inFlight[1:]
		case <-ctx.Done():
			return
		}
	}
}
