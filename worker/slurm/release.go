package slurm

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"ringside/wire"
)

// releasePatience is how long srun outlasts its tasks while the server is away.
const releasePatience = 10 * time.Second

// awaitRelease returns once the server knows that the tasks have ended. Their nodes tell srun
// sooner, and until then the server would place the script's next step as if this one still ran.
func (s *step) awaitRelease() {
	ctx, cancel := context.WithTimeout(context.Background(), releasePatience)
	defer cancel()
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		ended, err := s.recordedExits(ctx)
		if err != nil || s.isReleased(ended) {
			return
		}
		select {
		case <-time.After(pause):
		case <-s.signals:
			return
		}
	}
}

// isReleased does not count a task that was lost or never started, whose node may stay silent.
func (s *step) isReleased(ended wire.TaskExits) bool {
	return !slices.ContainsFunc(s.tasks, func(t *task) bool {
		_, isRecorded := ended.Exits[t.id]
		return !isRecorded && t.exit.Cause == nil
	})
}

func (s *step) recordedExits(ctx context.Context) (wire.TaskExits, error) {
	var ended wire.TaskExits
	err := s.relay.Call(ctx, http.MethodGet, fmt.Sprintf("%s/%d", wire.StepsPath, s.placed.Number), nil, &ended)
	return ended, err
}
