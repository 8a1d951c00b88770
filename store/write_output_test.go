package store

import (
	"errors"
	"testing"
	"time"

	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/spec"
)

// Control writes share transactions, so one transaction may change a run and then delete it.
func TestOutputThatWaitsForARunDoesNotDeadlockWithItsDeletion(t *testing.T) {
	t.Parallel()
	s := openAt(t, testdb.Postgres(t))
	run := &Run{State: spec.Cancelled, RequestKey: new("key")}
	must(t, s.Write(t.Context(), func(tx *Tx) error { return tx.AddRun(run) }))

	output := make(chan error, 1)
	must(t, s.Write(t.Context(), func(tx *Tx) error {
		if err := tx.SaveRun(run); err != nil {
			return err
		}
		go func() {
			output <- s.WriteOutput(t.Context(), run.ID, func(tx *Tx) error {
				_, err := tx.Cursor(run.ID)
				return err
			})
		}()
		if err := awaitBlocking(tx); err != nil {
			return err
		}
		return tx.hideRun(run)
	}))
	if err := <-output; !errors.Is(err, ErrNotFound) {
		t.Errorf("the output's write gives %v, want %v", err, ErrNotFound)
	}
}

// awaitBlocking returns once another connection waits for a lock that tx holds.
func awaitBlocking(tx *Tx) error {
	for deadline := time.Now().Add(testenv.Patience); time.Now().Before(deadline); {
		blocking, err := exists(tx.db.Table("pg_locks").Where("NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))"))
		if err != nil || blocking {
			return err
		}
	}
	return errors.New("nothing waits for this write")
}
