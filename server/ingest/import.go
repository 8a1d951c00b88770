package ingest

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"

	"ringside/formats/textfile"
	"ringside/formats/tfevents"
	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
	"ringside/wire"
)

// The names under which an imported run keeps its file, as it came.
const (
	importedLog     = "imported.log"
	importedEvents  = "imported.tfevents"
	importedArchive = "imported.tar"
)

// Import stores a saved log as a run that has ended. A fault in the request or the log is a [spec.Invalid].
func (in *Ingest) Import(ctx context.Context, user string, request spec.Import) (described spec.Run, err error) {
	// The request is checked as a spec would be. The command is a placeholder, which importedRun removes.
	text, _ := json.Marshal(spec.Spec{Kind: spec.KindCommand, Command: spec.Command{Script: ":"},
		Name: request.Name, Expect: request.Expect, MetricsPattern: request.MetricsPattern})
	doc, err := spec.Parse(text)
	if err != nil {
		return described, err
	}
	file, err := in.store.OpenBlob(ctx, request.Log)
	if errors.Is(err, store.ErrNotFound) {
		return described, spec.InvalidField("log", "names no blob; upload the file with POST /api/v1/blobs, and give its ref")
	}
	if err != nil {
		return described, err
	}
	log, artifact, err := readImport(file, &doc.Spec)
	if problem, is := errors.AsType[*textfile.Problem](err); is {
		return described, spec.InvalidField("log", "%s", problem.Error())
	}
	if err != nil {
		return described, err
	}
	if log.Empty() {
		return described, spec.InvalidField("log", "%s", verdict.NothingToRead)
	}
	run := importedRun(user, doc.Spec, log)
	err = in.store.Write(ctx, func(tx *store.Tx) error {
		if err := storeImport(tx, run, log, request.Labels); err != nil {
			return err
		}
		return tx.SaveArtifact(run.ID, spec.Artifact{Name: artifact, Size: file.Size(), Ref: request.Log, Attempt: 1}, 0, nil)
	})
	if err != nil {
		return described, err
	}
	if artifact == importedLog {
		if err := in.importText(ctx, run.ID, io.NewSectionReader(file, 0, file.Size())); err != nil {
			return described, err
		}
	}
	return store.Get(ctx, in.store, func(r store.Reader) (spec.Run, error) { return r.Describe(run) })
}

// readImport reads text or TensorBoard's files, and names the artifact that keeps them.
func readImport(content *io.SectionReader, s *spec.Spec) (log *verdict.SavedLog, artifact string, err error) {
	files, err := tfevents.Open(content)
	if err != nil {
		return nil, "", err
	}
	if len(files) == 0 {
		log, err = verdict.ReadLog(content, s)
		return log, importedLog, err
	}
	log, err = verdict.ReadEventFiles(files, s)
	if files[0].Path == "" {
		return log, importedEvents, err
	}
	return log, importedArchive, err
}

func importedRun(user string, s spec.Spec, log *verdict.SavedLog) *store.Run {
	s.Command = spec.Command{}
	s.Launch = ""
	if len(log.Sweeps) > 0 {
		layout := verdict.LayoutOfLog(log.Sweeps)
		s.Kind = spec.KindBench
		s.Nodes = layout.Nodes
		s.RanksPerNode = max(layout.Ranks/layout.Nodes, 1)
	}
	for i := range log.Warnings {
		log.Warnings[i].Attempt = 1
	}
	return &store.Run{Name: s.Name, Kind: s.Kind, UserName: user, State: spec.Running, Reason: "being imported",
		Attempt: 1, Imported: true, Warnings: log.Warnings, Spec: s}
}

func storeImport(tx *store.Tx, run *store.Run, log *verdict.SavedLog, labels map[string]string) error {
	if err := tx.AddRun(run); err != nil {
		return err
	}
	if err := tx.AddSweeps(run, log.Sweeps); err != nil {
		return err
	}
	if err := tx.AppendMetrics(run.ID, 1, log.Series); err != nil {
		return err
	}
	results := &verdict.Results{Labels: map[string]map[string]string{"the log": labels}, Matches: log.Matches, Printed: true}
	results.Streams = []verdict.Stream{{Log: true, Last: log.Last}}
	if err := tx.LoadResults(run, results); err != nil {
		return err
	}
	run.Checks = verdict.Judge(run.Spec.Expect, results)
	run.State = spec.Succeeded
	run.Reason = "imported from a saved log"
	run.EndedAt = &tx.Now
	run.Cause = cmp.Or(log.Cause, verdict.FailedCheck(run.Checks))
	if run.Cause != nil {
		run.Cause.Attempt = 1
		run.State = spec.Failed
		run.Reason = verdict.Summarise(run.Cause)
	}
	if log.Cause != nil {
		run.Reason = log.Summary()
	}
	return tx.SaveRun(run)
}

// importText stores a file as rank 0's log, in UTF-8, a piece to each write.
func (in *Ingest) importText(ctx context.Context, runID int64, file io.Reader) error {
	decoded, err := textfile.Decode(file)
	if err != nil {
		return err
	}
	text := bufio.NewReaderSize(decoded, wire.MaxOutputBytes)
	for offset := int64(0); ; {
		piece, err := text.Peek(wire.MaxOutputBytes)
		switch {
		case err == nil:
			piece = piece[:wire.WholeCharacters(piece)]
		case !errors.Is(err, io.EOF):
			return err
		case len(piece) == 0:
			return nil
		}
		if err := in.store.AppendLog(ctx, runID, 1, store.Piece{Offset: offset, Data: piece}); err != nil {
			return err
		}
		discarded, _ := text.Discard(len(piece)) // they are in its buffer
		offset += int64(discarded)
	}
}
