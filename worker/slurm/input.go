package slurm

import (
	"context"
	"fmt"
	"os"
	"strconv"

	"ringside/worker/tasklink"
)

const inputPieceBytes = 64 << 10

// input is what the tasks read. They get it piece by piece, so the slowest sets the pace.
type input struct {
	file *os.File // nil if they get none
	only *int     // the one task that gets it, or nil for all
	// reading says that a piece is being read or taken, or that the end has been sent.
	reading bool
	owed    int
}

func (in *input) isFor(t *task) bool { return in.file != nil && (in.only == nil || *in.only == t.id) }

func (s *step) openInput(tasks int) error {
	name := s.options.Input
	id, err := strconv.Atoi(name)
	switch {
	case name == "none":
	case err == nil && id >= 0 && id < tasks:
		s.input = input{file: os.Stdin, only: &id}
	case name == "" || name == "all":
		s.input.file = os.Stdin
	default:
		s.input.file, err = os.Open(resolve(s.dir, s.job.Pattern.Expand(name)))
		if err != nil {
			return fmt.Errorf("--input: %w", err)
		}
	}
	if info, err := s.input.file.Stat(); err != nil || isNull(info) { // Then no task waits for the others to start.
		s.input.file = nil
	}
	return nil
}

func isNull(info os.FileInfo) bool {
	null, err := os.Stat(os.DevNull)
	return err == nil && os.SameFile(info, null)
}

// readInput sends the next piece, if the tasks have taken the last.
func (s *step) readInput(ctx context.Context) {
	if s.input.file == nil || s.input.reading {
		return
	}
	s.input.reading = true
	go func() { // Nothing can interrupt the read, so this one ends with the process.
		piece := make([]byte, inputPieceBytes)
		size, _ := s.input.file.Read(piece) // An error is the end too.
		s.ask(ctx, func() { s.sendInput(piece[:size]) })
	}()
}

func (s *step) sendInput(piece []byte) {
	for _, t := range s.tasks {
		if !s.input.isFor(t) || t.exit != nil {
			continue
		}
		t.send(tasklink.Frame{Kind: tasklink.Input, Data: piece})
		if len(piece) > 0 {
			t.owesTaken = true
			s.input.owed++
		}
	}
}

func (s *step) taken(t *task) {
	if !t.owesTaken {
		return
	}
	t.owesTaken = false
	s.input.owed--
	s.input.reading = s.input.owed > 0
}
