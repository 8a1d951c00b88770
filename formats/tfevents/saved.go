package tfevents

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"ringside/formats/textfile"
	"ringside/wire"
)

// Bounds on the paths in an archive.
const (
	maxPathBytes = 1000
	maxPathDepth = 32
)

// SavedFile is an event file that is no longer written.
type SavedFile struct {
	// Path is relative, with slashes. It is empty for a file on its own.
	Path    string
	Content *io.SectionReader
}

// Open lists the event files in content, which may be one such file or a tar archive of some.
// It lists none for any other content.
func Open(content *io.SectionReader) ([]SavedFile, error) {
	if startsWithRecord(content) {
		return []SavedFile{{Content: content}}, nil
	}
	position := io.NewSectionReader(content, 0, content.Size())
	archive := tar.NewReader(position)
	var files []SavedFile
	var end int64 // of the last file
	for entries := 0; entries <= MaxFiles; entries++ {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) || err != nil && entries == 0 {
			return files, nil
		}
		if err != nil {
			return nil, textfile.Problemf(0, "is a damaged archive: %v", err)
		}
		name := path.Clean("/" + header.Name)[1:]
		if header.Typeflag != tar.TypeReg || !IsFileName(path.Base(name)) {
			continue
		}
		if len(name) > maxPathBytes || strings.Count(name, "/") > maxPathDepth {
			return nil, textfile.Problemf(0, "has a path that is too long, %.100q; import a folder further down", name)
		}
		start, _ := position.Seek(0, io.SeekCurrent) // It fails only for a position before the start.
		if start < end || header.Size > content.Size()-start {
			return nil, textfile.Problemf(0, "is an archive that is cut short or has sparse files, near %.100q", name)
		}
		end = start + header.Size
		files = append(files, SavedFile{name, io.NewSectionReader(content, start, header.Size)})
	}
	return nil, textfile.Problemf(0, "has more than %d files; import one run's folder at a time", MaxFiles)
}

func startsWithRecord(content *io.SectionReader) bool {
	w := &window{file: content, size: content.Size()}
	header := w.bytes(span{0, headerBytes})
	if header == nil {
		return false
	}
	_, valid := recordLength(header)
	return valid
}

// WriteArchive packs files in the form that [Open] reads.
func WriteArchive(w io.Writer, files []SavedFile) error {
	archive := tar.NewWriter(w)
	for _, file := range files {
		size := file.Content.Size()
		if err := archive.WriteHeader(&tar.Header{Name: file.Path, Size: size, Mode: 0o644}); err != nil {
			return err
		}
		if _, err := io.Copy(archive, io.NewSectionReader(file.Content, 0, size)); err != nil {
			return err
		}
	}
	return archive.Close()
}

// ReadSaved gives add the values of one run's files, the oldest file first. It lists the records
// that it left out: the damaged ones, and those that a writer had not finished.
func ReadSaved(files []SavedFile, add func(wire.Logged)) (damaged, torn textfile.Problems, err error) {
	type opened struct {
		SavedFile
		file    *File
		created float64
	}
	var run Run
	var list []opened
	for _, saved := range files {
		first, _ := FirstEvent(saved.Content, saved.Content.Size()) // An empty file may come anywhere.
		list = append(list, opened{saved, run.Add(saved.Path, nil), first.WallTime})
	}
	slices.SortStableFunc(list, func(a, b opened) int { return cmp.Compare(a.created, b.created) })

	for _, o := range list {
		where := ""
		if o.Path != "" {
			where = fmt.Sprintf("in %.300q, ", o.Path)
		}
		for record, err := range run.Read(o.file, o.Content, o.Content.Size()) {
			if damage, is := errors.AsType[*Damage](err); is {
				damaged.Addf(0, "%s%v", where, damage)
				continue
			}
			if err != nil {
				return nil, nil, err
			}
			add(record)
		}
		if o.file.Offset() < o.Content.Size() && !o.file.reader.lost {
			torn.Addf(0, "%sthe last record, at byte %d, is not whole", where, o.file.Offset())
		}
	}
	return damaged, torn, nil
}
