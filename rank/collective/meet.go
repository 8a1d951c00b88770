package collective

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"ringside/spec"
)

// A group's keys, below its name.
const (
	presentKeys = "/present/" // one for each member that has arrived, by its rank in the run
	idKey       = "/id"
)

// rollCallTimeout bounds the one request that finds out who is missing.
const rollCallTimeout = 10 * time.Second

// Meet gives every member of a group the same id. The first member calls makeID once
// all have arrived, so nobody enters a library's own handshake, which may have no
// deadline, while a member is missing. Only the first member reads the list of
// arrivals, so traffic is linear in the size of the group, not quadratic.
// After the group's timeout, the error names the ranks that never arrived.
func Meet(ctx context.Context, rv Rendezvous, group Group, makeID func() ([]byte, error)) ([]byte, error) {
	var id []byte
	err := attend(ctx, rv, group, []byte{1}, func(ctx context.Context) error {
		key := group.Name + idKey
		if group.Rank != 0 {
			found, err := rv.Await(ctx, key, 1)
			id = found[key]
			return err
		}
		_, err := rv.Await(ctx, group.Name+presentKeys, len(group.Members))
		if err != nil {
			return err
		}
		id, err = makeID()
		if err != nil {
			return err
		}
		return rv.Put(ctx, key, id)
	})
	return id, err
}

// MeetAll publishes value, and returns every member's, in the group's order.
// It fails as [Meet] does.
func MeetAll(ctx context.Context, rv Rendezvous, group Group, value []byte) ([][]byte, error) {
	values := make([][]byte, len(group.Members))
	err := attend(ctx, rv, group, value, func(ctx context.Context) error {
		found, err := rv.Await(ctx, group.Name+presentKeys, len(group.Members))
		for i, rank := range group.Members {
			values[i] = found[presentKey(group, rank)]
		}
		return err
	})
	return values, err
}

func presentKey(group Group, rank int) string {
	return group.Name + presentKeys + strconv.Itoa(rank)
}

// attend marks this member as present, and runs wait under the group's deadline.
func attend(ctx context.Context, rv Rendezvous, group Group, value []byte, wait func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, group.Timeout)
	defer cancel()
	err := rv.Put(bounded, presentKey(group, group.Members[group.Rank]), value)
	if err != nil {
		return rendezvousError(ctx, bounded, rv, group, err)
	}
	if err := wait(bounded); err != nil {
		return rendezvousError(ctx, bounded, rv, group, err)
	}
	return nil
}

// rendezvousError explains err. If the group's deadline caused it, it names the missing ranks.
func rendezvousError(ctx, bounded context.Context, rv Rendezvous, group Group, err error) error {
	if ctx.Err() == nil && bounded.Err() != nil {
		return rollCall(ctx, rv, group)
	}
	return fmt.Errorf("rendezvous of %s: %w", group.Name, err)
}

// rollCall explains a rendezvous that ran out of time.
func rollCall(ctx context.Context, rv Rendezvous, group Group) *spec.Cause {
	ctx, cancel := context.WithTimeout(ctx, min(group.Timeout+time.Second, rollCallTimeout))
	defer cancel()
	cause := &spec.Cause{
		Code:     spec.CauseCollectiveTimeout,
		Evidence: fmt.Sprintf("the rendezvous of %s did not finish in %v: ", group.Name, spec.Duration(group.Timeout)),
		Advice:   "Read the logs of the ranks named. If they are only slow to start, raise comm.timeout.",
	}
	present, err := rv.Await(ctx, group.Name+presentKeys, 0)
	if err != nil {
		cause.Evidence += err.Error()
		cause.Advice = "Check that this node's worker is running, and that it can reach the server."
		return cause
	}
	var missing []int
	for _, rank := range group.Members {
		if _, came := present[presentKey(group, rank)]; !came {
			missing = append(missing, rank)
		}
	}
	if len(missing) == 0 {
		cause.Evidence += fmt.Sprintf("every rank came, but too late, or rank %d then stopped", group.Members[0])
		return cause
	}
	cause.Rank = &missing[0]
	cause.Evidence += NameRanks(missing) + " never came"
	return cause
}

// NameRanks formats ascending ranks for a message.
func NameRanks(ranks []int) string {
	const maxSpans = 32
	return spec.NameRanks(ranks, maxSpans)
}
