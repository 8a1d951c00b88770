package spec

import (
	"regexp"
	"slices"
	"strings"
)

// Path names a file that a run reads: an uploaded blob ("sha256:..."), an
// absolute path on the nodes, or a relative path that the client has still to upload.
type Path string

// BlobPrefix starts every reference to an uploaded blob.
const BlobPrefix = "sha256:"

var blobRef = regexp.MustCompile(`^sha256:[0-9a-f]+$`)

// IsBlob reports whether p is a well-formed reference to an uploaded blob.
func (p Path) IsBlob() bool { return len(p) == len(BlobPrefix)+64 && blobRef.MatchString(string(p)) }

// IsRelative reports whether p is a file on the client's machine.
func (p Path) IsRelative() bool {
	return p != "" && !strings.HasPrefix(string(p), "/") && !strings.HasPrefix(string(p), BlobPrefix)
}

// Input is one place where a spec names a file.
type Input struct {
	Field string
	Path  *Path // points into the spec, so that a client can swap in a blob
}

// Inputs lists the files that the spec names.
func (s *Spec) Inputs() []Input {
	inputs := []Input{{WorkdirField, &s.Workdir}}
	if s.Train != nil {
		inputs = append(inputs, s.Train.inputs()...)
	}
	return slices.DeleteFunc(inputs, func(in Input) bool { return *in.Path == "" })
}

// WorkdirField is the one input that is always a folder. An uploaded folder is a tar.gz.
const WorkdirField = "workdir"

// MaxBlobBytes bounds one upload. Larger inputs belong on storage that the nodes share.
const MaxBlobBytes = 4 << 30

// What an uploaded folder may unpack to.
const (
	MaxFolderBytes   = 16 << 30
	MaxFolderEntries = 1_000_000
)

// MayBeFolder reports whether the input can be a folder.
func (in Input) MayBeFolder() bool {
	return in.Field == WorkdirField || strings.HasSuffix(in.Field, ".path")
}
