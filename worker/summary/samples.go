package summary

import (
	"context"
	"slices"
	"strconv"
	"time"

	"ringside/wire"
	"ringside/worker/proc"
	"ringside/worker/spy"
)

// samplePatience bounds one round of samples, for which the summaries wait.
const samplePatience = 10 * time.Second

// sample is a world rank that has no probe, as py-spy last saw it.
type sample struct {
	rank
	movedAt time.Time
	cpu     cpuMeter
}

// sample reads the stacks of the targets that are ranks, and returns the CPU time that this took.
func (w *Watcher) sample(ctx context.Context, allocation Allocation, family []proc.Process, targets map[proc.ID]bool) (cost time.Duration) {
	u := &w.unprobed
	for worldRank, s := range u.samples {
		if _, alive := s.process.Now(); alive && !targets[s.process] {
			delete(u.samples, worldRank) // It has a probe now, or is about to.
		}
	}
	ctx, cancel := context.WithTimeout(ctx, samplePatience)
	defer cancel()
	trainers := spy.Trainers(allocation.Want, family, func(p proc.Process) string {
		if !targets[p.ID] {
			return ""
		}
		dump, took := w.config.Spy.Dump(ctx, p.ID)
		cost += took
		return dump
	})
	claims := map[string]int{}
	for _, trainer := range trainers {
		claims[trainer.WorldRank]++
	}
	for _, trainer := range trainers {
		worldRank, err := strconv.Atoi(trainer.WorldRank)
		if err == nil && worldRank >= 0 && claims[trainer.WorldRank] == 1 {
			u.note(allocation, worldRank, trainer)
		}
	}
	return cost
}

func (u *unprobed) note(allocation Allocation, worldRank int, trainer spy.Trainer) {
	now := time.Now()
	frames := trainer.Stack.Frames()
	movedAt := now
	var cpu cpuMeter
	if last := u.samples[worldRank]; last != nil && last.process == trainer.ID {
		cpu = last.cpu
		if slices.Equal(last.frames, frames) {
			movedAt = last.movedAt
		}
	}
	// A loop that spends its time in one line has the same stack in every sample.
	if busy := cpu.isBusy(trainer.Process, now); busy && !trainer.Stack.Waits() {
		movedAt = now
	}
	report := wire.RankReport{
		WorldRank:    worldRank,
		StillSeconds: float32(now.Sub(movedAt).Seconds()),
		Waiting:      trainer.Stack.Waits(),
		Sampled:      true,
		MayWait:      trainer.MayWait,
	}
	report.WorldSize, _ = strconv.Atoi(trainer.Variable("WORLD_SIZE")) // 0 stands for unknown
	if number, started := allocation.Running[trainer.Top]; started {
		report.Process = processNumber(allocation.Want, &number)
	}
	if trainer.Stopped {
		report.Liveness = wire.Stopped
	}
	u.samples[worldRank] = &sample{rank{RankReport: report, process: trainer.ID, frames: frames, seenAt: now}, movedAt, cpu}
}

// withSampled adds the sampled ranks to the probed ones. Of two with one world rank, the sampled one must be the later to count.
func (w *Watcher) withSampled(probed []rank) []rank {
	ranks := probed
	for _, s := range w.unprobed.samples {
		sampled := s.rank
		if _, alive := s.process.Now(); !alive {
			sampled.end()
		}
		i := slices.IndexFunc(ranks, func(r rank) bool { return r.WorldRank == sampled.WorldRank })
		if i < 0 {
			ranks = append(ranks, sampled)
		} else if ranks[i].Liveness == wire.Gone && startedAfter(s.process.Start, ranks[i].lastAlive) {
			ranks[i] = sampled
		}
	}
	return ranks
}
