package server

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"

	"ringside/spec"
	"ringside/store"
)

// uploadFormat is what the start of an upload shows it to be, in words that follow "is".
type uploadFormat string

const (
	formatUnread uploadFormat = ""
	formatTarGz  uploadFormat = "a tar.gz"
	formatZip    uploadFormat = "a zip archive"
	formatGzip   uploadFormat = "gzipped, but not a tar archive"
	formatOther  uploadFormat = "not a tar.gz"
)

// uploadHeadBytes holds the first header of any tar archive.
const uploadHeadBytes = 1 << 20

// uploadChecker finds the uploads that no node could unpack or use. It reads each once, however many specs name it.
type uploadChecker struct {
	store   *store.Store
	formats map[spec.Path]uploadFormat
	configs map[spec.Path]*spec.ModelConfig // of BERTs; nil for one that could not be read
}

func (c uploadChecker) check(ctx context.Context, doc *spec.Document) error {
	var faults spec.Invalid
	for _, in := range doc.Spec.Inputs() {
		if err := faults.Gather(c.checkInput(ctx, doc, in)); err != nil {
			return err
		}
	}
	if err := faults.Gather(c.checkSplit(ctx, doc)); err != nil {
		return err
	}
	return faults.Err()
}

// checkSplit holds train.tensor_parallel against an uploaded config. The ranks report any other fault of that file.
func (c uploadChecker) checkSplit(ctx context.Context, doc *spec.Document) error {
	train := doc.Spec.Train
	if !doc.Spec.TensorParallel() || !train.ReadsText() || train.Config == nil || !train.Config.File.IsBlob() {
		return nil
	}
	config, err := c.configOf(ctx, train.Config.File)
	if err != nil {
		return fmt.Errorf("read the upload for train.config: %w", err)
	}
	if config == nil {
		return nil
	}
	if fault := train.SplitFault(*config); fault != "" {
		return doc.Errorf("train.tensor_parallel", "%s", fault)
	}
	return nil
}

func (c uploadChecker) configOf(ctx context.Context, ref spec.Path) (*spec.ModelConfig, error) {
	if config, known := c.configs[ref]; known {
		return config, nil
	}
	head, err := c.readHead(ctx, ref)
	if err != nil && !isUnavailable(err) {
		return nil, err
	}
	c.configs[ref] = nil
	if config, err := spec.ParseModelConfig(spec.ModelBERT, head); err == nil {
		c.configs[ref] = &config
	}
	return c.configs[ref], nil
}

func (c uploadChecker) checkInput(ctx context.Context, doc *spec.Document, in spec.Input) error {
	if !in.Path.IsBlob() || !in.MayBeFolder() {
		return nil
	}
	format, err := c.formatOf(ctx, *in.Path)
	if err != nil {
		return fmt.Errorf("read the upload for %s: %w", in.Field, err)
	}
	isDataFile := format == formatOther && in.Field != spec.WorkdirField
	if format == formatUnread || format == formatTarGz || isDataFile {
		return nil
	}
	return doc.Errorf(in.Field, "names an upload that is %s; upload a folder as a tar.gz of its contents, as `tar -czf upload.tar.gz -C FOLDER .` makes", format)
}

func (c uploadChecker) formatOf(ctx context.Context, ref spec.Path) (uploadFormat, error) {
	if format, known := c.formats[ref]; known {
		return format, nil
	}
	head, err := c.readHead(ctx, ref)
	switch {
	case isUnavailable(err):
		c.formats[ref] = formatUnread
	case err != nil:
		return formatUnread, err
	default:
		c.formats[ref] = detectFormat(head)
	}
	return c.formats[ref], nil
}

// isUnavailable reports whether an upload goes unchecked. The scheduler refuses a blob that
// does not exist, and a run may queue while the object store is away.
func isUnavailable(err error) bool {
	return errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrObjectsAway)
}

func (c uploadChecker) readHead(ctx context.Context, ref spec.Path) ([]byte, error) {
	blob, err := c.store.OpenBlob(ctx, string(ref))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(blob, uploadHeadBytes))
}

func detectFormat(head []byte) uploadFormat {
	if bytes.HasPrefix(head, []byte("PK\x03\x04")) {
		return formatZip
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(head))
	if err != nil {
		return formatOther
	}
	_, err = tar.NewReader(unzipped).Next()
	if err != nil && !errors.Is(err, io.EOF) { // An empty folder has no entry.
		return formatGzip
	}
	return formatTarGz
}
