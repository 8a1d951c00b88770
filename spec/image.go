package spec

import (
	_ "crypto/sha256" // for the digests of references
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
	"unicode"

	"github.com/google/go-containerregistry/pkg/name"
)

// ImageScheme starts the reference of an image in a registry.
const ImageScheme = "docker://"

// ApptainerLabel is the label in which a worker states the version of an Apptainer that works on its node.
const ApptainerLabel = "apptainer"

const maxImageBytes = 1000

// Image is a parsed image key. Either File or Reference is set.
type Image struct {
	// File is the path of a .sif on the nodes.
	File string
	// Reference is [HOST/]PATH, with any tag or digest.
	Reference string
	// Registry is the reference's host, or Docker Hub's if it has none.
	Registry string
}

// RunImage is an image that a run uses.
type RunImage struct {
	Reference string     `json:"reference" doc:"The image, as the run names it."`
	Digest    string     `json:"digest,omitempty" doc:"What every node and attempt uses: the digest of a registry's manifest or index, or of a .sif file. Absent until a node has resolved it."`
	Pull      *ImagePull `json:"pull,omitempty" doc:"The progress of one of the nodes that are getting it."`
}

// ImagePull is how far a node has come with an image.
type ImagePull struct {
	Node       string `json:"node"`
	Step       string `json:"step" enum:"resolving,downloading,converting,reading"`
	Bytes      int64  `json:"bytes" doc:"How much it has downloaded or read."`
	TotalBytes int64  `json:"total_bytes"`
	Seconds    int    `json:"seconds" doc:"How long it has been at this step."`
}

// The steps of a pull. A .sif is only read, for its digest.
const (
	PullResolving   = "resolving"
	PullDownloading = "downloading"
	PullConverting  = "converting"
	PullReading     = "reading"
)

// NeedsApptainer reports whether the run can use only nodes that run images.
func (s *Spec) NeedsApptainer() bool { return s.Image != "" || s.stepsUseImages() }

// ParseImage reads an image key. Its error reads well after the key's name, and does not repeat a password.
func ParseImage(text string) (Image, error) {
	reference, remote := strings.CutPrefix(text, ImageScheme)
	switch {
	case len(text) > maxImageBytes:
		return Image{}, fmt.Errorf("is longer than %d bytes", maxImageBytes)
	case strings.ContainsFunc(text, unicode.IsControl):
		return Image{}, errors.New("holds a control character")
	case remote:
		return parseReference(reference)
	case path.IsAbs(text) && strings.HasSuffix(text, ".sif"):
		return Image{File: text}, nil
	case path.IsAbs(text), strings.HasSuffix(text, ".sqsh"):
		return Image{}, errors.New("is not a .sif file; convert it with `apptainer build`")
	}
	return Image{}, errors.New("is neither a reference such as docker://HOST/PATH:TAG, nor the absolute path of a .sif file")
}

// repositoryPath is the grammar that registries enforce. The library lets more through.
var repositoryPath = regexp.MustCompile(`^[a-z0-9]+([._-]+[a-z0-9]+)*(/[a-z0-9]+([._-]+[a-z0-9]+)*)*$`)

func parseReference(reference string) (Image, error) {
	if before, after, found := strings.Cut(reference, "@"); found && strings.Contains(after, "/") && !strings.Contains(before, "/") {
		return Image{}, errors.New("holds a login; store USER:PASSWORD as a secret, and name that in image_login")
	}
	parsed, err := name.ParseReference(reference)
	if err != nil || !repositoryPath.MatchString(parsed.Context().RepositoryStr()) {
		return Image{}, errors.New("is not a reference; write docker://HOST/PATH:TAG or docker://HOST/PATH@sha256:DIGEST, with the path in lower case")
	}
	return Image{Reference: reference, Registry: parsed.Context().RegistryStr()}, nil
}

// ImageLoginFor names the secret with which the run pulls an image, if there is one.
// A step may name any registry, so the login for the run's own image goes to no other.
func (s *Spec) ImageLoginFor(image string) string {
	own, _ := ParseImage(s.Image) // it has no registry if the run has no image
	asked, _ := ParseImage(image)
	if own.Registry != "" && own.Registry != asked.Registry {
		return ""
	}
	return s.ImageLogin
}

// ImageFromPyxis turns the value of pyxis's --container-image, a file or [USER@][HOST#]PATH[:TAG], into an image key.
func ImageFromPyxis(text string) (string, error) {
	isFile := path.IsAbs(text) || strings.HasSuffix(text, ".sif") || strings.HasSuffix(text, ".sqsh")
	if !isFile {
		text = ImageScheme + referenceFromPyxis(strings.TrimPrefix(text, ImageScheme))
	}
	_, err := ParseImage(text)
	return text, err
}

func referenceFromPyxis(text string) string {
	host, rest, hasHost := strings.Cut(text, "#")
	if !hasHost {
		return text
	}
	// The user comes from image_login. One with a password stays, to be refused.
	if user, after, found := strings.Cut(host, "@"); found && !strings.Contains(user, ":") {
		host = after
	}
	// Without a dot or a port, a host would be read as an account on Docker Hub.
	if host != "localhost" && !strings.ContainsAny(host, ".:") {
		host += ":443"
	}
	return host + "/" + rest
}

// Mount is a path of the node that is visible in an image.
type Mount struct {
	Source, Destination string
	ReadOnly            bool
}

// ParseMount reads PATH or SRC:DST, with an optional :ro or :rw. Its error reads well after the entry's name.
func ParseMount(text string) (Mount, error) {
	var mount Mount
	parts := strings.Split(text, ":")
	if last := parts[len(parts)-1]; len(parts) > 1 && (last == "ro" || last == "rw") {
		mount.ReadOnly = last == "ro"
		parts = parts[:len(parts)-1]
	}
	mount.Source = path.Clean(parts[0])
	mount.Destination = path.Clean(parts[len(parts)-1])
	switch {
	case strings.ContainsFunc(text, unicode.IsControl):
		return Mount{}, errors.New("holds a control character")
	case len(parts) > 2 || !path.IsAbs(mount.Source) || !path.IsAbs(mount.Destination):
		return Mount{}, errors.New("is not PATH or SRC:DST[:ro] with absolute paths, as in /lustre/coco:/data:ro")
	case mount.Destination == "/":
		return Mount{}, errors.New("would hide the whole image; mount it on a folder, as in /:/host")
	}
	return mount, nil
}

func (s *Spec) validateImage(p *problems) {
	if _, err := ParseImage(s.Image); s.Image != "" && err != nil {
		p.add("image", "%v", err)
	}
	if s.Image == "" && len(s.Mounts) > 0 {
		p.add("mounts", "needs an image; without one, the command sees all of the node's files")
	}
	if s.ImageLogin != "" && !ValidSecretName(s.ImageLogin) {
		p.add("image_login", "is not a secret's name; store USER:PASSWORD with `ringside secret set NAME`, and give the name here")
	}
	taken := map[string]bool{}
	for i, text := range s.Mounts {
		mount, err := ParseMount(text)
		switch {
		case err != nil:
			p.add(fmt.Sprintf("mounts[%d]", i), "%v", err)
		case taken[mount.Destination]:
			p.add(fmt.Sprintf("mounts[%d]", i), "is the second mount on %s; remove one", mount.Destination)
		}
		taken[mount.Destination] = true
	}
}

// IsOfImage reports whether the cause lies with an image or its registry, and so with no node.
func (c *Cause) IsOfImage() bool {
	switch c.Code {
	case CauseImageDenied, CauseImageMismatch, CauseImageNotFound, CauseImageUnusable, CauseRegistryUnreachable:
		return true
	}
	return false
}
