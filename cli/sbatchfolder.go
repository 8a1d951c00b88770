package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"ringside/formats/sbatch"
	"ringside/spec"
)

// batchFolder is where a batch script starts.
type batchFolder struct {
	path, submitDir string
	upload          bool
	review          spec.BatchJobReview
}

// chooseFolder has the server check the job and, unless --folder says, ask the nodes whether they share the folder.
func (s *batchSubmission) chooseFolder(ctx context.Context) (folder batchFolder, err error) {
	folder.submitDir, err = os.Getwd()
	if err != nil {
		return folder, err
	}
	folder.path = filepath.Clean(s.job.Text("chdir"))
	if !filepath.IsAbs(folder.path) {
		folder.path = filepath.Join(folder.submitDir, folder.path)
	}
	_, err = os.Stat(folder.path)
	missing := errors.Is(err, fs.ErrNotExist)
	var why string
	switch choice := s.job.Text("folder"); {
	case choice == sbatch.FolderShared:
		why = "--folder=shared says so"
	case missing && (choice == sbatch.FolderUpload || !filepath.IsAbs(s.job.Text("chdir"))):
		return folder, spec.Invalid{s.job.Fault("chdir", "names %s, which does not exist", folder.path)}
	case choice == sbatch.FolderUpload:
		folder.upload = true
		why = "--folder=upload says so"
	case missing:
		why = "this machine has no such folder"
	}
	if why == "" {
		why, err = s.askNodes(ctx, &folder)
	} else {
		folder.review, err = s.client.ReviewBatchJob(ctx, spec.BatchJobDraft{BatchJob: s.request})
	}
	if err != nil {
		return folder, err
	}
	if secret := credentialsIn(folder.path); secret != "" && folder.upload && s.job.Text("folder") != sbatch.FolderUpload {
		return folder, usageErrorf("%s would be uploaded, since %s, but it holds %s, and every user can read an upload; "+
			"submit from the project's own folder, or choose with --folder=shared or --folder=upload", folder.path, why, secret)
	}
	for _, note := range folder.review.Notes {
		s.note(note)
	}
	if folder.upload {
		s.note(fmt.Sprintf("the job starts in an upload of %s, less what git ignores, since %s; `ringside download` gets the files that it writes", folder.path, why))
	} else {
		s.note(fmt.Sprintf("the job starts in %s on the nodes, since %s", folder.path, why))
	}
	return folder, nil
}

// credentialsIn names the user's tokens or ssh keys if they are beneath a folder, as they are beneath a home folder.
func credentialsIn(folder string) string {
	folder, _ = filepath.EvalSymlinks(folder) // with an error it is empty, and holds nothing
	home, _ := os.UserHomeDir()
	for _, path := range []string{loginFile(), filepath.Join(defaultDataDir(), adminTokenFile), filepath.Join(home, ".ssh")} {
		if _, err := os.Stat(path); err != nil {
			continue
		}
		parent, err := filepath.EvalSymlinks(filepath.Dir(path))
		if err != nil {
			continue
		}
		if relative, err := filepath.Rel(folder, parent); err == nil && filepath.IsLocal(relative) {
			return path
		}
	}
	return ""
}

// askNodes makes a file of a random name, which only a node with the very same folder can see. It says why it chose as it did.
func (s *batchSubmission) askNodes(ctx context.Context, folder *batchFolder) (why string, err error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM) // so that the marker is always removed
	defer stop()
	draft := spec.BatchJobDraft{BatchJob: s.request}
	marker := filepath.Join(folder.path, spec.MarkerPrefix+rand.Text())
	unwritable := os.WriteFile(marker, nil, 0o644)
	if unwritable == nil {
		defer os.Remove(marker)
		draft.Marker = marker
	}
	folder.review, err = s.client.ReviewBatchJob(ctx, draft)
	folder.upload = !folder.review.Shared
	if unwritable != nil {
		return fmt.Sprintf("no file can be made there for the nodes to look for (%v); if they share it, use --folder=shared", errors.Unwrap(unwritable)), err
	}
	return folder.review.Evidence, err
}

// useFolder puts the folder in the request, and uploads it if need be.
func (s *batchSubmission) useFolder(ctx context.Context, folder batchFolder) error {
	if !folder.upload {
		s.request.Workdir = spec.Path(folder.path)
		s.request.SubmitDir = folder.submitDir
		return nil
	}
	doc, err := parseFlags(spec.KindCommand, spec.Override{Key: "command", Args: []string{":"}},
		spec.Override{Key: spec.WorkdirField, Value: ".", Verbatim: true, Origin: s.job.Origin("chdir", "folder")})
	if err != nil {
		return err
	}
	if err := s.client.UploadInputs(ctx, doc, folder.path); err != nil {
		return err
	}
	s.request.Workdir = doc.Spec.Workdir
	return nil
}
