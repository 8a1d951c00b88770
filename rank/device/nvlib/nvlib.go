//go:build linux && cgo

package nvlib

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>

// dlerror is the thread's own, so it is read in the same call from Go.
static void *load(const char *path, const char **error) {
	void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (!handle) *error = dlerror();
	return handle;
}
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"ringside/spec"
)

// Want describes a library.
type Want struct {
	File     string // as in libnccl.so.2
	Older    string // optional: another version's file, used if File is not found
	Variable string // the environment variable that may name the file or its folder
	Install  string // how to get it, as the start of a sentence
}

// Library is a loaded library. It stays loaded until the process ends.
type Library struct {
	// Path is what was loaded: a bare name if the system's loader found it.
	Path   string
	want   Want
	handle unsafe.Pointer
}

// Open loads what the library's variable names, and nothing else if it is set.
// Otherwise it tries the system's loader, then pip's and conda's folders.
func Open(want Want) (*Library, error) {
	where := "on the loader's path, or in a pip or conda environment"
	if os.Getenv(want.Variable) != "" {
		where = "where " + want.Variable + " points"
	}
	var failures []string
	for _, path := range slices.Compact(append(want.places(want.File), want.places(want.Older)...)) {
		handle, err := dlopen(path)
		if err == nil {
			return &Library{Path: path, want: want, handle: handle}, nil
		}
		failures = append(failures, err.Error())
	}
	return nil, want.missing(fmt.Sprintf("no %s could be loaded %s: %s", want.File, where, strings.Join(failures, "; ")))
}

// places lists the paths to try for one of the library's files.
func (w Want) places(file string) []string {
	path := os.Getenv(w.Variable)
	switch info, err := os.Stat(path); {
	case file == "":
		return nil
	case path == "":
		return append([]string{file}, inEnvironments(file)...)
	case err == nil && info.IsDir():
		return []string{filepath.Join(path, file)}
	}
	return []string{path}
}

func dlopen(path string) (unsafe.Pointer, error) {
	runtime.LockOSThread() // the error's text lasts only until the thread's next call to the loader
	defer runtime.UnlockOSThread()
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	var text *C.char
	if handle := C.load(name, &text); handle != nil {
		return handle, nil
	}
	return nil, errors.New(C.GoString(text))
}

// inEnvironments lists the copies of a file in the Python environments at hand, the active one first.
func inEnvironments(file string) []string {
	prefixes := []string{os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX")}
	for _, bin := range filepath.SplitList(os.Getenv("PATH")) {
		prefixes = append(prefixes, filepath.Dir(filepath.Clean(bin)))
	}
	if home, err := os.UserHomeDir(); err == nil {
		prefixes = append(prefixes, filepath.Join(home, ".local"))
	}
	var found []string
	// A relative folder would load code from wherever the rank happens to run.
	look := func(dir, pattern string) {
		if !filepath.IsAbs(dir) {
			return
		}
		matches, _ := filepath.Glob(filepath.Join(dir, pattern, file)) // a folder name that is an invalid pattern matches nothing
		for _, match := range matches {
			if !slices.Contains(found, match) {
				found = append(found, match)
			}
		}
	}
	for _, packages := range filepath.SplitList(os.Getenv("PYTHONPATH")) {
		look(packages, "nvidia/*/lib")
	}
	for _, prefix := range append(prefixes, "/opt/conda", "/usr/local", "/usr") {
		look(prefix, "lib*/python3*/*-packages/nvidia/*/lib")
		look(prefix, "lib")
	}
	return found
}

// Symbol finds a function of the library.
func (l *Library) Symbol(name string) (unsafe.Pointer, error) {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	if symbol := C.dlsym(l.handle, cName); symbol != nil {
		return symbol, nil
	}
	return nil, l.Unfit("has no " + name + ", so it is too old or is another library")
}

// Unfit makes a missing-library cause whose evidence is the library's path and then why.
func (l *Library) Unfit(why string) error { return l.want.missing(l.Path + " " + why) }

func (w Want) missing(evidence string) error {
	return &spec.Cause{
		Code:     spec.CauseMissingLibrary,
		Evidence: evidence,
		Advice:   fmt.Sprintf("%s, or set %s to the path of its %s in the worker's environment or the run's env.", w.Install, w.Variable, w.File),
	}
}
