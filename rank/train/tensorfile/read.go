// Package tensorfile reads and writes safetensors files. Whatever is wrong with
// a file comes back as a cause that names it.
package tensorfile

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/nlpodyssey/safetensors"
	"golang.org/x/sys/unix"

	"ringside/spec"
)

// File is an open safetensors file. It is mapped, so only the parts that are used are read.
type File struct {
	label   string
	mapping []byte
	tensors safetensors.SafeTensors
}

// Open maps the file at path. Messages call it label, such as the key of the spec that named it.
func Open(path, label string) (*File, error) {
	f := &File{label: label}
	if err := f.mapPath(path); err != nil {
		return nil, err
	}
	tensors, err := safetensors.Deserialize(f.mapping)
	if err != nil {
		defer f.Close()
		return nil, f.unreadable(err)
	}
	f.tensors = tensors
	return f, nil
}

const exportAdvice = "Write it with safetensors, for example by safetensors.torch.save_file."

func (f *File) mapPath(path string) error {
	// Without O_NONBLOCK, opening a named pipe would wait for a writer.
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return &spec.Cause{
			Code:     spec.CauseMissingPath,
			Evidence: f.label + " does not exist on this node",
			Advice:   "An absolute path must exist on every node. To have the file uploaded, name it by a relative path.",
		}
	}
	if err != nil {
		return f.Bad("Let the worker's user read it.", "cannot be opened: %v", errors.Unwrap(err))
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", f.label, err)
	case !info.Mode().IsRegular():
		return f.Bad("Name one safetensors file.", "is a folder or a device, not a file")
	case info.Size() == 0:
		return f.Bad(exportAdvice, "is empty")
	}
	if f.mapping, err = unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE); err != nil {
		return f.Bad("Copy it to a local disk.", "cannot be mapped into memory: %v", err)
	}
	return nil
}

// unreadable tells a file that was cut short from one that was never right, which the library's errors don't.
func (f *File) unreadable(err error) error {
	const lengthBytes = 8 // the header's length comes first, then the header, a JSON object
	const again = "Copy or write the file again."
	size := uint64(len(f.mapping))
	if size <= lengthBytes || f.mapping[lengthBytes] != '{' {
		return f.Bad(exportAdvice, "is not a safetensors file, or is truncated: it starts with %q", f.mapping[:min(size, 16)])
	}
	headerBytes := binary.LittleEndian.Uint64(f.mapping)
	if headerBytes > size-lengthBytes {
		return f.Bad(again, "is truncated: it has %d bytes, and its header alone takes %d", size, headerBytes)
	}
	var header safetensors.Metadata
	if json.Unmarshal(f.mapping[lengthBytes:][:headerBytes], &header) == nil {
		var end uint64
		for _, info := range header.Tensors() {
			end = max(end, info.DataOffsets[1])
		}
		switch have := size - lengthBytes - headerBytes; {
		case have < end:
			return f.Bad(again, "is truncated: it has %d bytes of tensors, and its header describes %d", have, end)
		case have > end:
			return f.Bad(again, "has %d bytes after its last tensor", have-end)
		}
	}
	return f.Bad(exportAdvice, "is not a valid safetensors file: %.300v", err)
}

// Bad makes a bad-input cause whose evidence is the file's label and then the formatted text.
func (f *File) Bad(advice, format string, args ...any) error {
	return &spec.Cause{Code: spec.CauseBadInput, Evidence: f.label + " " + fmt.Sprintf(format, args...), Advice: advice}
}

// Names lists the file's tensors in alphabetical order.
func (f *File) Names() []string { return slices.Sorted(slices.Values(f.tensors.Names())) }

// AnySize in a wanted shape matches a dimension of any size.
const AnySize = -1

// Tensor finds a tensor that must have the given shape, and hold integers or else floats.
func (f *File) Tensor(name string, shape []int, integer bool) (Tensor, error) {
	view, ok := f.tensors.Tensor(name)
	if !ok {
		return Tensor{}, f.Bad("Add the tensor under that name, or choose the model that the file was made for.",
			"has no tensor %q; it has %s", name, listNames(f.Names()))
	}
	t := Tensor{view: view}
	for _, size := range view.Shape() {
		t.Shape = append(t.Shape, int(size))
	}
	if !slices.EqualFunc(t.Shape, shape, func(have, want int) bool { return have == want || (want == AnySize && have >= 0) }) {
		return Tensor{}, f.Bad("Reshape the tensor, or choose the model that the file was made for.",
			"has tensor %q with shape %s, and the model needs %s", name, formatShape(t.Shape), formatShape(shape))
	}
	if t.isFloat() == integer {
		want := map[bool]string{true: "integers", false: "floats"}[integer]
		return Tensor{}, f.Bad("Convert the tensor; any width will do.",
			"has tensor %q of type %v, and the model needs %s", name, view.DType(), want)
	}
	return t, nil
}

// Close unmaps the file. Its tensors must not be read afterwards.
func (f *File) Close() error { return unix.Munmap(f.mapping) }

func listNames(names []string) string {
	const most = 8
	switch {
	case len(names) == 0:
		return "none"
	case len(names) > most:
		return fmt.Sprintf("%.600s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return fmt.Sprintf("%.600s", strings.Join(names, ", "))
}

func formatShape(shape []int) string {
	sizes := make([]string, len(shape))
	for i, size := range shape {
		sizes[i] = fmt.Sprint(size)
		if size == AnySize {
			sizes[i] = "N"
		}
	}
	return fmt.Sprintf("[%.200s]", strings.Join(sizes, ", "))
}
