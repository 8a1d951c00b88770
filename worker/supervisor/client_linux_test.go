package supervisor

import (
	"context"
	"encoding/json"
	"net"
	"path/filepath"
	"testing"

	"ringside/internal/testenv"
	"ringside/worker/proc"
)

func listenIn(t *testing.T, dir string) net.Listener {
	t.Helper()
	listener, err := proc.Listen(filepath.Join(dir, socketFile))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func adoptedRecords(t *testing.T, dir string) []Record {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	_, records, err := Adopt(ctx, dir)
	if err != nil {
		t.Fatalf("adopting the supervisor: %v", err)
	}
	return records
}

func TestAdoptEndsASupervisorThatNoWorkerConnectedTo(t *testing.T) {
	dir := t.TempDir()
	listener := listenIn(t, dir)
	ended := make(chan error, 1)
	go func() { ended <- newSupervisor(dir, nil).supervise(listener) }()

	if records := adoptedRecords(t, dir); len(records) != 0 {
		t.Errorf("the records are %+v, want none", records)
	}
	if err := <-ended; err != nil {
		t.Errorf("the supervisor ended with %v", err)
	}
}

// hookedListener calls beforeAccept with the number of connections that it has accepted.
type hookedListener struct {
	net.Listener
	beforeAccept func(accepted int)
	accepted     int
}

func (l *hookedListener) Accept() (net.Conn, error) {
	l.beforeAccept(l.accepted)
	l.accepted++
	return l.Listener.Accept()
}

func TestAdoptWaitsForASupervisorThatHasItsOrderButNoJournalYet(t *testing.T) {
	dir := t.TempDir()
	j := newJournal()
	t.Cleanup(func() { j.file.Close() })
	listener := &hookedListener{Listener: listenIn(t, dir), beforeAccept: func(accepted int) {
		if accepted != 3 { // The journal appears only after the dead worker's connection and two of Adopt's.
			return
		}
		if err := j.open(dir); err != nil {
			t.Error(err)
		}
	}}
	deadWorker, err := proc.Dial(filepath.Join(dir, socketFile))
	if err != nil {
		t.Fatal(err)
	}
	if err := json.NewEncoder(deadWorker).Encode(Order{}); err != nil {
		t.Fatal(err)
	}
	deadWorker.Close()
	go j.serve(listener, make(chan Order, 1))

	if records := adoptedRecords(t, dir); len(records) != 1 || records[0].Header == nil {
		t.Errorf("the records are %+v, want the journal's header", records)
	}
}
