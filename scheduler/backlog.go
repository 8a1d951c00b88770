package scheduler

import (
	"time"

	"ringside/scheduler/placement"
	"ringside/store"
)

// backlogs lists, for a forecast, the runs that wait only for their turn in their stage.
func (v *view) backlogs(r store.Reader, now time.Time) ([]placement.Backlog, error) {
	open, err := r.OpenStages()
	if err != nil {
		return nil, err
	}
	var backlogs []placement.Backlog
	byStage := map[int64]int{}
	for _, stage := range open {
		if !stage.Cancelled {
			byStage[stage.ID] = len(backlogs)
			backlogs = append(backlogs, placement.Backlog{Joined: map[int64]bool{}, MaxParallel: stage.MaxParallel, MaxQueued: admittedPerStage})
		}
	}
	for id, t := range v.runs {
		if t.Run.StageID == nil || t.Attempt == nil && t.Run.Held() {
			continue
		}
		i, isOpen := byStage[*t.Run.StageID]
		switch {
		case !isOpen:
		case v.isBarred(id):
			backlogs[i].Waiting = append(backlogs[i].Waiting, t.request(now))
		default:
			backlogs[i].Joined[id] = true
		}
	}
	for stageID, i := range byStage {
		gated, err := gatedRequests(r, stageID)
		if err != nil {
			return nil, err
		}
		backlogs[i].Waiting = append(backlogs[i].Waiting, gated...)
	}
	return backlogs, nil
}

func gatedRequests(r store.Reader, stageID int64) ([]placement.Request, error) {
	shapes, err := r.GatedShapes(stageID)
	if err != nil || len(shapes) == 0 {
		return nil, err
	}
	stage, err := r.Stage(stageID)
	if err != nil {
		return nil, err
	}
	requests := make([]placement.Request, len(shapes))
	for i, shape := range shapes {
		like := shape.Like
		requests[i] = placement.Request{
			Run: shape.ID, User: like.UserName, Priority: like.Priority, Spec: &like.Spec, QueuedAt: int64(max(like.CreatedAt, stage.ReadyAt)),
		}
	}
	return requests, nil
}
