package store

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/stdlib"
)

// pingAfterIdle is how long a pooled connection is trusted after its last use.
const pingAfterIdle = time.Second

// outage remembers when PostgreSQL last dropped the listening connection, and so most likely the pooled ones too.
type outage struct{ at atomic.Pointer[time.Time] }

func (o *outage) note() { o.at.Store(new(time.Now())) }

// shouldPing decides whether a pooled connection is tested before use. PostgreSQL can be back
// before pingAfterIdle has passed, so all are tested until those from before an outage are that old.
func (o *outage) shouldPing(_ context.Context, conn stdlib.ShouldPingParams) bool {
	if conn.IdleDuration > pingAfterIdle {
		return true
	}
	at := o.at.Load()
	return at != nil && time.Since(*at) < 2*pingAfterIdle
}
