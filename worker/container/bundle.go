package container

import (
	"context"
	"debug/elf"
	"io"
	"os"
	"os/exec"
	"path"
	"regexp"
	"strings"

	"ringside/spec"
)

// Where Ringside's program is in an image.
const (
	programInImage   = "/.ringside/ringside"
	loaderInImage    = "/.ringside/loader"
	librariesInImage = "/.ringside/lib"
)

// The stand-in passes these to the program, which puts them back: see [Restore].
const (
	calledAsVariable = "RINGSIDE_CALLED_AS"
	preloadVariable  = "RINGSIDE_PRELOAD"
)

// bundle is Ringside's program with the node's loader and C library, so that it runs in an image that has others or none.
type bundle struct {
	// name is the program's path on the node.
	name    string
	mounts  []spec.Mount
	command []string
}

var listedLibrary = regexp.MustCompile(`(?m)^\s*([^\s/]+) => (/.*) \(0x[0-9a-f]+\)$`)

func findBundle(ctx context.Context, program string) (bundle, error) {
	b := bundle{name: program, command: []string{programInImage}}
	b.mount(program, programInImage)
	loader, err := loaderOf(program)
	if loader == "" || err != nil {
		return b, err
	}
	listing, err := exec.CommandContext(ctx, loader, "--list", program).Output()
	if err != nil {
		return b, err
	}
	b.command = []string{loaderInImage, "--library-path", librariesInImage, programInImage}
	b.mount(loader, loaderInImage)
	for _, match := range listedLibrary.FindAllStringSubmatch(string(listing), -1) {
		b.mount(match[2], path.Join(librariesInImage, match[1]))
	}
	return b, nil
}

func (b *bundle) mount(source, destination string) {
	b.mounts = append(b.mounts, spec.Mount{Source: source, Destination: destination, ReadOnly: true})
}

// loaderOf is empty for a static program.
func loaderOf(program string) (string, error) {
	file, err := elf.Open(program)
	if err != nil {
		return "", err
	}
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			name, err := io.ReadAll(segment.Open())
			return strings.TrimRight(string(name), "\x00"), err
		}
	}
	return "", nil
}

// standIn is the script that takes the program's path in an image, so that links to it, such as ssh, work there.
// What the image preloads was built for the image's C library, so the program does without.
func (b *bundle) standIn() string {
	return "#!/bin/sh\n" +
		"export " + calledAsVariable + `="$0" ` + preloadVariable + "=\"${LD_PRELOAD-}\"\n" +
		"unset LD_PRELOAD\n" +
		"exec " + strings.Join(b.command, " ") + " \"$@\"\n"
}

// Restore gives the program the name and the variables that its stand-in in an image was called with. Elsewhere it does nothing.
func Restore() {
	name, inImage := os.LookupEnv(calledAsVariable)
	if !inImage {
		return
	}
	os.Args[0] = name
	// None of these names can be refused.
	if preload := os.Getenv(preloadVariable); preload != "" {
		_ = os.Setenv("LD_PRELOAD", preload)
	}
	_ = os.Unsetenv(calledAsVariable)
	_ = os.Unsetenv(preloadVariable)
}
