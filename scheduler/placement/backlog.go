package placement

// Backlog is the runs of a matrix that join the queue as others of it leave.
type Backlog struct {
	Waiting []Request // in the order in which they join
	// Joined has its runs that are queued or running.
	Joined map[int64]bool
	// MaxParallel, unless it is 0, bounds Joined. A run's turn is then from when it joins, in microseconds.
	MaxParallel int
	// MaxQueued bounds how many are in the queue at once.
	MaxQueued int
}

// admit moves the runs that may now join from the backlogs to the queue.
func (f *forecast) admit() {
	for i := range f.backlogs {
		b := &f.backlogs[i]
		if len(b.Waiting) == 0 {
			continue
		}
		room := b.MaxQueued
		for run := range b.Joined {
			switch {
			case f.ended[run]:
				delete(b.Joined, run)
			case !f.started[run]:
				room--
			}
		}
		if b.MaxParallel > 0 {
			room = min(room, b.MaxParallel-len(b.Joined))
		}
		count := min(max(room, 0), len(b.Waiting))
		for _, r := range b.Waiting[:count] {
			if b.MaxParallel > 0 {
				r.QueuedAt = f.Now.UnixMicro()
			}
			b.Joined[r.Run] = true
			f.Queue = append(f.Queue, r)
		}
		b.Waiting = b.Waiting[count:]
	}
}

// unadmitted lists what is left in the backlogs.
func (f *forecast) unadmitted() (requests []Request) {
	for _, b := range f.backlogs {
		requests = append(requests, b.Waiting...)
	}
	return requests
}
