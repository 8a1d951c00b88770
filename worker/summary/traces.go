package summary

import (
	"fmt"
	"io"
	"os"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/regular"
)

// maxTraces bounds the uploads of one allocation. Any more are stored at its end, with the other artifacts.
const maxTraces = 4096

// traces uploads the profiles' traces while the run is live.
type traces struct {
	config  Config
	uploads map[string]*upload // by artifact
}

type upload struct {
	done chan struct{}
	err  error
}

// start begins the upload of a finished profile's trace, unless it has begun.
func (t *traces) start(profile *wire.ProfileProgress) {
	if profile == nil || profile.Artifact == "" || t.uploads[profile.Artifact] != nil || len(t.uploads) >= maxTraces {
		return
	}
	u := &upload{done: make(chan struct{})}
	t.uploads[profile.Artifact] = u
	t.config.Tasks.Go(func() {
		defer close(u.done)
		u.err = t.upload(profile.Artifact)
	})
}

func (t *traces) upload(name string) error {
	artifacts, err := os.OpenRoot(t.config.Artifacts)
	if err != nil {
		return err
	}
	defer artifacts.Close()
	file, info, err := regular.OpenIn(artifacts, name)
	if err != nil {
		return err
	}
	defer file.Close()
	if info.Size() > wire.MaxArtifactBytes {
		return fmt.Errorf("its %d bytes are over the limit of %s", info.Size(), spec.Size(wire.MaxArtifactBytes))
	}
	return t.config.Upload(name, io.NewSectionReader(file, 0, info.Size()))
}

func (t *traces) wait() {
	for _, u := range t.uploads {
		<-u.done
	}
}

// progress is what the server is told of a profile. It is nil until the trace is stored.
func (t *traces) progress(profile *wire.ProfileProgress) *wire.ProfileProgress {
	if profile == nil || profile.Artifact == "" {
		return profile
	}
	u := t.uploads[profile.Artifact]
	if u == nil {
		return &wire.ProfileProgress{Number: profile.Number, Error: fmt.Sprintf("a node uploads at most %d traces while the run is live", maxTraces)}
	}
	select {
	case <-u.done:
	default:
		return nil
	}
	if u.err != nil {
		return &wire.ProfileProgress{Number: profile.Number, Error: "the trace was not uploaded: " + u.err.Error()}
	}
	return profile
}
