// Package session is what a built-in workload is given: its job, its device, a
// way to reach the other ranks, and a way to report.
package session

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"ringside/rank/collective"
	"ringside/rank/device"
	"ringside/spec"
	"ringside/wire"
)

// Session is one rank's part in a run. Whoever makes it closes the device.
type Session struct {
	Job       *wire.Job
	JobFile   string
	Device    device.Device
	Transport collective.Transport
	// Rendezvous is the attempt's key-value space.
	Rendezvous collective.Rendezvous
	// Checkpoints is the server's checkpoint store.
	Checkpoints Checkpoints
	// Log receives human-readable text.
	Log io.Writer
	// Events receives the lines of [Session.Emit].
	Events io.Writer

	emitting sync.Mutex
	fabric   spec.Fabric // as last recorded
}

// Checkpoints follows the protocol of [wire.CheckpointPath].
type Checkpoints interface {
	// Put stages one file of a step's checkpoint. It may call write more than once.
	Put(ctx context.Context, step int, name string, size int64, write func(io.Writer) error) error
	// Publish makes a step's staged files the checkpoint, all at once.
	Publish(ctx context.Context, step, files int) error
	// Get passes a file to read, perhaps more than once. The file comes from this run's checkpoint
	// or, if it has none, from the other run's. A missing file is [io/fs.ErrNotExist].
	Get(ctx context.Context, otherRun, name string, read func(io.Reader) error) error
}

// ErrEventTooLarge is why Emit refuses an event of more than [wire.MaxEventBytes].
var ErrEventTooLarge = errors.New("the event is too large")

// Emit writes an event as one line. Nothing is buffered, so the event survives
// a crash that follows it. Any goroutine may call it.
func (s *Session) Emit(event wire.Event) error {
	line, err := json.Marshal(event)
	if err != nil {
		return fmt.Errorf("encode an event: %w", err)
	}
	line = append(line, '\n')
	if len(line) > wire.MaxEventBytes {
		return fmt.Errorf("%w: %d bytes, of at most %d", ErrEventTooLarge, len(line), wire.MaxEventBytes)
	}
	s.emitting.Lock()
	defer s.emitting.Unlock()
	if _, err := s.Events.Write(line); err != nil {
		return fmt.Errorf("write an event: %w", err)
	}
	return nil
}

// World joins the communicator over all ranks, shaped by the spec's comm block
// as [collective.JoinWorld] describes. Every rank calls it once, and closes the result.
func (s *Session) World(ctx context.Context) (collective.Communicator, error) {
	mesh, err := s.Mesh(ctx, 1)
	if err != nil {
		return nil, err
	}
	return mesh.Data, nil
}

// Mesh takes the place of [Session.World] for ranks in tensor-parallel groups of a size.
func (s *Session) Mesh(ctx context.Context, size int) (*collective.Mesh, error) {
	ranks := s.Job.Spec.Ranks()
	mesh, err := collective.JoinMesh(ctx, s.Transport, s.Device, s.Job.Rank, ranks, size, *s.Job.Spec.Comm)
	if err != nil {
		return nil, err
	}
	if err := s.RecordFabric(s.Transport.Fabric()); err != nil {
		return nil, errors.Join(err, mesh.Close())
	}
	if s.Rendezvous == nil || ranks == 1 {
		return mesh, nil
	}
	w := s.watch(ctx)
	mesh.Data = s.watched(mesh.Data, w)
	if mesh.Tensor != nil {
		mesh.Tensor = s.watched(mesh.Tensor, w)
	}
	return mesh, nil
}
