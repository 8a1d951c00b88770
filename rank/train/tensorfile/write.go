package tensorfile

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"ringside/rank/device"
)

// Entry describes a tensor to be written. It holds float32, or int64 if Integer is set.
type Entry struct {
	Name    string
	Shape   []int
	Integer bool
}

// Writer writes a file one tensor at a time, so that a model need never be in one
// place. The library's writer cannot wait for a tensor, or be told of a failure.
type Writer struct {
	path    string
	file    *os.File
	missing int64 // bytes
}

// Create starts a file whose tensors' bytes are then written in the entries' order.
// A reader finds the whole file at path or none.
func Create(path string, entries []Entry) (*Writer, error) {
	// Hugging Face's loaders refuse a file that doesn't name its format.
	header := map[string]any{"__metadata__": map[string]string{"format": "pt"}}
	w := &Writer{path: path}
	for _, e := range entries {
		kind, size := "F32", int64(device.Float32.Size())
		if e.Integer {
			kind = "I64"
			size = int64(device.Int64.Size())
		}
		for _, dim := range e.Shape {
			size *= int64(dim)
		}
		header[e.Name] = map[string]any{"dtype": kind, "shape": append([]int{}, e.Shape...), "data_offsets": []int64{w.missing, w.missing + size}}
		w.missing += size
	}
	text, err := json.Marshal(header)
	if err != nil {
		return nil, err
	}
	text = append(text, bytes.Repeat([]byte(" "), -len(text)&7)...) // aligns the tensors
	w.file, err = os.Create(path + ".partial")
	if err != nil {
		return nil, err
	}
	if _, err := w.file.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)); err != nil {
		w.Discard()
		return nil, err
	}
	return w, nil
}

// Append writes the next bytes of the tensors.
func (w *Writer) Append(content []byte) error {
	w.missing -= int64(len(content))
	_, err := w.file.Write(content)
	return err
}

// Commit puts the file in its place.
func (w *Writer) Commit() error {
	if w.missing != 0 {
		return fmt.Errorf("%s is %d bytes short of its header", w.path, w.missing)
	}
	if err := errors.Join(w.file.Sync(), w.file.Close()); err != nil {
		return err
	}
	return os.Rename(w.file.Name(), w.path)
}

// Discard removes what was written, unless it was committed.
func (w *Writer) Discard() {
	w.file.Close()
	os.Remove(w.file.Name())
}
