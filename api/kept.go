package api

import (
	"context"
	"net/http"
	"time"

	"ringside/server/ingest"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

func (e *edge) addKeptRoutes() {
	const path = attemptRoot + wire.KeptPath
	add(e, route{id: "getOverlay", method: http.MethodGet, path: path, policy: policy{roles: workers}}, e.getOverlay)
	add(e, route{id: "keepFile", method: http.MethodPut, path: path, policy: policy{roles: workers, maxBody: wire.MaxArtifactBytes}}, e.keepFile)
	add(e, route{id: "endKeeping", method: http.MethodPost, path: path, policy: policy{roles: workers, maxBody: wire.MaxMessageBytes}}, e.endKeeping)

	const snapshot = attemptRoot + wire.SnapshotPath
	add(e, route{id: "stageFile", method: http.MethodPut, path: snapshot, policy: policy{roles: workers, maxBody: wire.MaxArtifactBytes}}, e.stageFile)
	add(e, route{id: "saveSnapshot", method: http.MethodPost, path: snapshot, policy: policy{roles: workers, maxBody: wire.MaxMessageBytes}}, e.saveSnapshot)
	add(e, route{id: "keepStaged", method: http.MethodPost, path: snapshot + "/keep", policy: policy{roles: workers}}, e.keepStaged)
}

// WorkFolder names one of an attempt's work folders.
type WorkFolder struct {
	AttemptPath
	Node   string `query:"node" required:"true"`
	Folder int    `query:"folder" minimum:"0" maximum:"1000000000"`
}

func (e *edge) getOverlay(ctx context.Context, in *WorkFolder) (*body[wire.Overlay], error) {
	return reply(store.Get(ctx, e.server.Store, func(r store.Reader) (wire.Overlay, error) {
		return ingest.Overlay(r, in.Attempt, in.Node, in.Folder)
	}))
}

type keepFileInput struct {
	WorkFolder
	Name       string    `query:"name" required:"true"`
	Modified   time.Time `query:"modified"`
	Executable bool      `query:"executable"`
	Link       bool      `query:"link"`
}

func (e *edge) keepFile(ctx context.Context, in *keepFileInput) (*struct{}, error) {
	info := wire.FileInfo{Modified: in.Modified, Executable: in.Executable, Link: in.Link}
	return nil, e.server.Ingest.KeepFile(ctx, in.Attempt, in.Node, in.Folder, in.Name, info, callOf(ctx).request.Body)
}

type endKeepingInput struct {
	AttemptPath
	Node string `query:"node" required:"true"`
	Body wire.KeptEnd
}

func (e *edge) endKeeping(ctx context.Context, in *endKeepingInput) (*struct{}, error) {
	return nil, e.server.Ingest.EndKeeping(ctx, in.Attempt, in.Node, in.Body)
}

type stageFileInput struct {
	AttemptPath
	Node  string `query:"node" required:"true"`
	Round int64  `query:"round" required:"true"`
}

func (e *edge) stageFile(ctx context.Context, in *stageFileInput) (*body[spec.Blob], error) {
	return reply(e.server.Ingest.StageFile(ctx, in.Attempt, in.Node, in.Round, callOf(ctx).request.Body))
}

type saveSnapshotInput struct {
	AttemptPath
	Node string `query:"node" required:"true"`
	Body wire.Snapshot
}

func (e *edge) saveSnapshot(ctx context.Context, in *saveSnapshotInput) (*struct{}, error) {
	return nil, e.server.Ingest.SaveSnapshot(ctx, in.Attempt, in.Node, in.Body)
}

type keepStagedInput struct {
	AttemptPath
	Node string `query:"node" required:"true"`
	Body wire.SnapshotFile
}

func (e *edge) keepStaged(ctx context.Context, in *keepStagedInput) (*struct{}, error) {
	return nil, e.server.Ingest.KeepStaged(ctx, in.Attempt, in.Node, in.Body)
}
