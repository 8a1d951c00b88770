// Package tensorfile reads and writes safetensors files. Whatever is wrong with
// a file comes back as a cause that names it.
package tensorfile

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nlpodyssey/safetensors"
	"golang.org/x/sys/unix"
)

// File is an open safetensors file. Only the parts that are asked for are read.
type File struct {
	*Input
	tensors map[string]*safetensors.TensorInfo
	start   int64 // of the tensors' bytes
}

const exportAdvice = "Write it with safetensors, for example by safetensors.torch.save_file."

// Open reads the header of the file at path. Messages call it label.
func Open(path, label string) (*File, error) {
	in, err := OpenInput(path, label)
	if err != nil {
		return nil, err
	}
	f, err := Parse(in)
	if err != nil {
		in.Close()
	}
	return f, err
}

// Parse reads the header of an input, which the file then owns.
func Parse(in *Input) (*File, error) {
	// The library wants the whole file, though it looks only at the header.
	mapping, err := unix.Mmap(int(in.file.Fd()), 0, int(in.Size), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return nil, in.Bad("Copy it to a local disk.", "cannot be mapped into memory: %v", err)
	}
	defer unix.Munmap(mapping) //nolint:errcheck // it fails only for what was never mapped
	headerBytes, header, err := safetensors.ReadMetadata(mapping)
	if err != nil {
		return nil, unreadable(in, mapping, err)
	}
	return &File{Input: in, tensors: header.Tensors(), start: lengthBytes + int64(headerBytes)}, nil
}

// lengthBytes is the size of the header's length, which comes first. The header is a JSON object.
const lengthBytes = 8

// otherFormats recognises, by their first bytes, files that users pass by mistake: what each is, and what to do.
var otherFormats = map[string][2]string{
	"\x89HDF":                  {"an HDF5 file", "Convert it with examples/convert_mlperf_hdf5.py."},
	"PK\x03\x04":               {"a zip archive, as torch.save and numpy.savez write", exportAdvice},
	"\x1f\x8b\x08":             {"compressed with gzip", "Unpack it, and name the file or folder that it holds."},
	"version https://git-lfs.": {"a Git LFS pointer", "Fetch the file itself with git lfs pull."},
}

// unreadable tells a truncated file from an invalid one, which the library's errors don't.
func unreadable(f *Input, mapping []byte, err error) error {
	const again = "Copy or write the file again."
	size := uint64(len(mapping))
	for start, what := range otherFormats {
		if bytes.HasPrefix(mapping, []byte(start)) {
			return f.Bad(what[1], "is %s, not a safetensors file", what[0])
		}
	}
	if size <= lengthBytes || mapping[lengthBytes] != '{' {
		return f.Bad(exportAdvice, "is not a safetensors file, or is truncated: it starts with %q", mapping[:min(size, 16)])
	}
	headerBytes := binary.LittleEndian.Uint64(mapping)
	if headerBytes > size-lengthBytes {
		return f.Bad(again, "is truncated: it has %d bytes, and its header alone takes %d", size, headerBytes)
	}
	var header safetensors.Metadata
	if json.Unmarshal(mapping[lengthBytes:][:headerBytes], &header) == nil {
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

// Has reports whether the file holds a tensor.
func (f *File) Has(name string) bool { return f.tensors[name] != nil }

// Tensor finds a tensor that must have the given shape, and hold integers or else
// floats. A negative size in the shape matches any.
func (f *File) Tensor(name string, shape []int, integer bool) (*Tensor, error) {
	info := f.tensors[name]
	if info == nil {
		return nil, f.Bad("Add the tensor under that name, or choose the model that the file was made for.",
			"has no tensor %q; it has %s", name, listNames(slices.Sorted(maps.Keys(f.tensors))))
	}
	t := &Tensor{input: f.Input, kind: info.DType, start: f.start + int64(info.DataOffsets[0])}
	for _, size := range info.Shape {
		t.Shape = append(t.Shape, int(size))
	}
	if !slices.EqualFunc(t.Shape, shape, func(have, want int) bool { return have == want || (want < 0 && have >= 0) }) {
		return nil, f.Bad("Reshape the tensor, or choose the model and config that the file was made for.",
			"has tensor %q with shape %s, and the model needs %s", name, FormatShape(t.Shape), FormatShape(shape))
	}
	if t.isFloat() == integer {
		want := map[bool]string{true: "integers", false: "floats"}[integer]
		return nil, f.Bad("Convert the tensor; any width will do.",
			"has tensor %q of type %v, and the model needs %s", name, info.DType, want)
	}
	return t, nil
}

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

// FormatShape formats a shape. A negative size is open, and is shown as the letter whose code is -size.
func FormatShape(shape []int) string {
	sizes := make([]string, len(shape))
	for i, size := range shape {
		sizes[i] = fmt.Sprint(size)
		if size <= -'A' && size >= -'Z' {
			sizes[i] = string(rune(-size))
		}
	}
	return fmt.Sprintf("[%.200s]", strings.Join(sizes, ", "))
}
