package api

import (
	"context"
	"fmt"
	"mime"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"ringside/spec"
	"ringside/store"
)

func (e *edge) addFileRoutes() {
	download := func() *huma.Response {
		return &huma.Response{Description: "The bytes. Range requests work.", Content: bytesContent()}
	}
	add(e, route{id: "putBlob", method: http.MethodPost, path: "/blobs", summary: "Upload a file for a spec to name", status: http.StatusCreated, unaudited: true,
		policy: policy{roles: writers, maxBody: spec.MaxBlobBytes}, request: &huma.RequestBody{Required: true, Content: bytesContent()},
	}, e.putBlob)
	add(e, route{id: "getBlob", method: http.MethodGet, path: "/blobs/{ref}", summary: "Download a blob",
		policy: policy{roles: everyRole}, response: download()}, e.getBlob)
	add(e, route{id: "listArtifacts", method: http.MethodGet, path: "/runs/{id}/artifacts", summary: "List a run's artifacts",
		policy: policy{roles: readers}}, e.listArtifacts)
	add(e, route{id: "getArtifact", method: http.MethodGet, path: "/runs/{id}/artifacts/{name}", summary: "Download an artifact",
		policy: policy{roles: readers}, response: download()}, e.getArtifact)
}

func (e *edge) putBlob(ctx context.Context, _ *struct{}) (*body[spec.Blob], error) {
	return reply(e.server.Store.PutBlob(ctx, callOf(ctx).request.Body))
}

type blobInput struct {
	Ref string `path:"ref"`
}

func (e *edge) getBlob(ctx context.Context, in *blobInput) (*huma.StreamResponse, error) {
	call := callOf(ctx)
	// A client asks for the first byte to learn whether it has to upload. It then counts on the blob to stay.
	isUploadCheck := call.request.Header.Get("Range") == "bytes=0-0"
	switch {
	case call.token.Role == spec.RoleViewer:
		if err := e.checkShown(ctx, call.token.UserName, in.Ref); err != nil {
			return nil, err
		}
	case call.token.Role != spec.RoleWorker && isUploadCheck:
		if err := e.server.Store.RenewBlob(ctx, in.Ref); err != nil {
			return nil, err
		}
	}
	return e.download(ctx, in.Ref, strings.TrimPrefix(in.Ref, spec.BlobPrefix))
}

// checkShown refuses a viewer another user's upload.
func (e *edge) checkShown(ctx context.Context, user, ref string) error {
	return e.server.Store.View(ctx, func(r store.Reader) error {
		if _, err := r.Blob(ref); err != nil {
			return err
		}
		shown, err := r.BlobIsShownTo(user, ref)
		if err != nil {
			return err
		}
		if !shown {
			return newProblem(http.StatusForbidden, "that is another user's upload; a viewer may download only artifacts")
		}
		return nil
	})
}

type listArtifactsInput struct {
	RunPath
	Paging
}

func (e *edge) listArtifacts(ctx context.Context, in *listArtifactsInput) (*body[spec.ArtifactList], error) {
	return reply(store.Get(ctx, e.server.Store, func(r store.Reader) (list spec.ArtifactList, err error) {
		run, err := in.run(r)
		if err != nil {
			return list, err
		}
		artifacts, err := r.Artifacts(run.ID, in.Cursor, in.Limit+1)
		if err != nil {
			return list, err
		}
		list.Artifacts, list.Next = trim(artifacts, in.Limit, func(last *spec.Artifact) string { return last.Name })
		return list, nil
	}))
}

type artifactInput struct {
	RunPath
	Name string `path:"name" doc:"It may hold slashes."`
}

func (e *edge) getArtifact(ctx context.Context, in *artifactInput) (*huma.StreamResponse, error) {
	artifact, err := store.Get(ctx, e.server.Store, func(r store.Reader) (*spec.Artifact, error) {
		run, err := in.run(r)
		if err != nil {
			return nil, err
		}
		return r.Artifact(run.ID, strings.TrimPrefix(in.Name, "/"))
	})
	if err != nil {
		return nil, err
	}
	return e.download(ctx, artifact.Ref, downloadName(artifact))
}

// downloadName keeps the attempt-N of an earlier attempt's version, so that it is not saved under the name of the latest.
func downloadName(artifact *spec.Artifact) string {
	folder, _, isInFolder := strings.Cut(artifact.Name, "/")
	if isInFolder && folder == fmt.Sprint("attempt-", artifact.Attempt) {
		return folder + "-" + path.Base(artifact.Name)
	}
	return path.Base(artifact.Name)
}

// download always sends an attachment: a page that a run wrote must never be
// shown with the dashboard's cookie.
func (e *edge) download(ctx context.Context, ref, filename string) (*huma.StreamResponse, error) {
	blob, err := e.server.Store.OpenBlob(ctx, ref)
	if err != nil {
		return nil, err
	}
	return raw(func(w http.ResponseWriter, r *http.Request) {
		setAttachment(w, bytesType, filename)
		w.Header().Set("ETag", `"`+ref+`"`)
		http.ServeContent(w, r, "", time.Time{}, blob)
	})
}

const csvType = "text/csv; charset=utf-8"

// setAttachment has a browser save the answer as a file.
func setAttachment(w http.ResponseWriter, contentType, filename string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": filename}))
}
