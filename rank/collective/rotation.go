package collective

import "context"

// rotation distributes calls round-robin over several copies of a communicator.
type rotation struct {
	copies []Communicator
	turn   int
	dealt  [][]Call // each copy's calls from one Start; kept so that Start does not allocate
}

func (r *rotation) Rank() int { return r.copies[0].Rank() }
func (r *rotation) Size() int { return r.copies[0].Size() }

func (r *rotation) Start(ctx context.Context, calls ...Call) error {
	for i := range r.dealt {
		r.dealt[i] = r.dealt[i][:0]
	}
	for _, call := range calls {
		// A call that only some ranks make doesn't advance the turn, or the ranks would get out of step.
		i := 0
		if call.Kind != SendRecv || call.Everyone {
			i = r.turn
			r.turn = (r.turn + 1) % len(r.copies)
		}
		r.dealt[i] = append(r.dealt[i], call)
	}
	for i, assigned := range r.dealt {
		if len(assigned) == 0 {
			continue
		}
		if err := r.copies[i].Start(ctx, assigned...); err != nil {
			return err
		}
	}
	return nil
}

func (r *rotation) Wait(ctx context.Context) error { return waitAll(ctx, r.copies) }
func (r *rotation) Close() error                   { return closeAll(r.copies) }
