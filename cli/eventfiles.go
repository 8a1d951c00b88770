package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"ringside/client"
	"ringside/formats/tfevents"
	"ringside/spec"
)

// eventFiles is TensorBoard's files at a path that the user gave, each at the size that it had when it was opened.
type eventFiles struct {
	saved  []tfevents.SavedFile
	opened []*os.File
}

// openEventFiles takes a file, or a folder of them. It finds none in a text log.
func openEventFiles(path string) (*eventFiles, error) {
	files := &eventFiles{}
	if isStream(path) {
		return files, nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, usageErrorf("open %s: %v", path, errors.Unwrap(err))
	}
	add := files.addFile
	if info.IsDir() {
		add = files.addFolder
	}
	if err := add(path); err != nil {
		files.close()
		return nil, usageErrorf("%s: %v", path, err)
	}
	return files, nil
}

func (f *eventFiles) addFile(path string) error {
	content, err := f.open(path)
	if err != nil {
		return err
	}
	f.saved, err = tfevents.Open(content)
	if name := filepath.Base(path); len(f.saved) == 0 && tfevents.IsFileName(name) { // Its start is damaged.
		f.saved = []tfevents.SavedFile{{Path: name, Content: content}}
	}
	return err
}

func (f *eventFiles) addFolder(dir string) error {
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && !tfevents.MayHaveFiles(entry.Name()):
			return fs.SkipDir
		case entry.IsDir() || !tfevents.IsFileName(entry.Name()) || isStream(filepath.Join(dir, name)):
			return nil
		case len(f.saved) >= tfevents.MaxFiles:
			return fmt.Errorf("it has more than %d of TensorBoard's files; give one run's folder", tfevents.MaxFiles)
		}
		content, err := f.open(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		f.saved = append(f.saved, tfevents.SavedFile{Path: name, Content: content})
		return nil
	})
	if err == nil && len(f.saved) == 0 {
		return errors.New("it is a folder without TensorBoard's event files; give text logs one by one")
	}
	return err
}

func (f *eventFiles) open(path string) (*io.SectionReader, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f.opened = append(f.opened, file)
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(file, 0, info.Size()), nil
}

func (f *eventFiles) close() {
	for _, file := range f.opened {
		file.Close()
	}
}

// uploadLog uploads a file as it is, and the event files of a folder as one archive.
func uploadLog(ctx context.Context, c *client.Client, path string) (string, error) {
	files, err := openEventFiles(path)
	if err != nil {
		return "", err
	}
	defer files.close()
	if len(files.saved) == 0 || files.saved[0].Path == "" {
		return c.UploadFile(ctx, path)
	}
	var size int64
	for _, file := range files.saved {
		size += file.Content.Size()
	}
	if size > spec.MaxBlobBytes {
		return "", usageErrorf("the event files in %s are over the upload limit of %viB; import its folders one by one", path, spec.Size(spec.MaxBlobBytes))
	}
	archive, err := os.CreateTemp("", "ringside-import-*.tar")
	if err != nil {
		return "", err
	}
	defer os.Remove(archive.Name())
	buffered := bufio.NewWriter(archive)
	if err := errors.Join(tfevents.WriteArchive(buffered, files.saved), buffered.Flush(), archive.Close()); err != nil {
		return "", fmt.Errorf("pack the event files in %s: %w", path, err)
	}
	return c.UploadFile(ctx, archive.Name())
}
