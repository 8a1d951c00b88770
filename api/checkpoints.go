package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"ringside/server/ingest"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

func (e *edge) addCheckpointRoutes() {
	const path = attemptRoot + wire.CheckpointPath
	add(e, route{id: "stageCheckpoint", method: http.MethodPut, path: path, policy: policy{roles: workers, maxBody: wire.MaxArtifactBytes}},
		func(ctx context.Context, in *stageInput) (*struct{}, error) {
			return nil, e.server.Ingest.StageCheckpoint(ctx, in.Attempt, in.Step, in.Name, callOf(ctx).request.Body)
		})
	add(e, route{id: "publishCheckpoint", method: http.MethodPost, path: path, policy: policy{roles: workers}},
		func(ctx context.Context, in *publishInput) (*struct{}, error) {
			return nil, e.server.Ingest.PublishCheckpoint(ctx, in.Attempt, in.Step, in.Files)
		})
	add(e, route{id: "listCheckpoint", method: http.MethodGet, path: path, policy: policy{roles: workers}}, e.listCheckpoint)
	add(e, route{id: "getCheckpointFile", method: http.MethodGet, path: path + "/file", policy: policy{roles: workers}}, e.getCheckpointFile)
}

type stageInput struct {
	AttemptPath
	Step int64  `query:"step" minimum:"0"`
	Name string `query:"name" required:"true"`
}

type publishInput struct {
	AttemptPath
	Step  int64 `query:"step" minimum:"0"`
	Files int   `query:"files" required:"true" minimum:"1"`
}

type checkpointInput struct {
	AttemptPath
	Run  string `query:"run"`
	Name string `query:"name"`
}

func (in *checkpointInput) files(r store.Reader) ([]spec.Artifact, error) {
	return ingest.Checkpoint(r, in.Attempt, in.Run)
}

func (e *edge) listCheckpoint(ctx context.Context, in *checkpointInput) (*body[wire.Checkpoint], error) {
	files, err := store.Get(ctx, e.server.Store, in.files)
	if err != nil {
		return nil, err
	}
	checkpoint := wire.Checkpoint{Files: make([]wire.CheckpointFile, len(files))}
	for i, file := range files {
		checkpoint.Files[i] = wire.CheckpointFile{Name: strings.TrimPrefix(file.Name, wire.CheckpointFolder), Size: file.Size}
	}
	return reply(checkpoint, nil)
}

func (e *edge) getCheckpointFile(ctx context.Context, in *checkpointInput) (*huma.StreamResponse, error) {
	files, err := store.Get(ctx, e.server.Store, in.files)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if file.Name == wire.CheckpointFolder+in.Name {
			return e.download(ctx, file.Ref, in.Name)
		}
	}
	return nil, newProblem(http.StatusNotFound, "the checkpoint has no file %.200q", in.Name)
}
