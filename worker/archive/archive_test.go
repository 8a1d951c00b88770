package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// unpack returns the folder that holds the archive, and "in" with what came out of it.
func unpack(t *testing.T, headers ...tar.Header) (string, error) {
	t.Helper()
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	entries := tar.NewWriter(zipped)
	for _, header := range headers {
		if err := entries.WriteHeader(&header); err != nil {
			t.Fatal(err)
		}
		_, _ = entries.Write(bytes.Repeat([]byte("x"), int(header.Size)))
	}
	entries.Close()
	zipped.Close()
	top := t.TempDir()
	file := filepath.Join(top, "archive")
	dir := filepath.Join(top, "in")
	if os.WriteFile(file, packed.Bytes(), 0o600) != nil || os.Mkdir(dir, 0o700) != nil {
		t.Fatal("cannot write the archive")
	}
	return top, Unpack(t.Context(), file, dir, Limits{Bytes: 100, Entries: 4}, nil)
}

func link(kind byte, name, target string) tar.Header {
	return tar.Header{Typeflag: kind, Name: name, Linkname: target}
}

func TestFilesKeepTheirModesAndLinks(t *testing.T) {
	top, err := unpack(t, tar.Header{Name: "./a/b/run.sh", Size: 3, Mode: 0o4755}, link(tar.TypeSymlink, "go", "a/b/run.sh"))
	if err != nil {
		t.Fatal(err)
	}
	info, err := os.Stat(filepath.Join(top, "in/go"))
	if err != nil {
		t.Fatal(err)
	}
	if info.Size() != 3 {
		t.Errorf("the link leads to %d bytes, want 3", info.Size())
	}
	if info.Mode()&(0o100|os.ModeSetuid) != 0o100 {
		t.Errorf("the mode is %v, want it executable and not setuid", info.Mode())
	}
}

func TestAnArchiveStaysWithinItsFolderAndItsLimits(t *testing.T) {
	for want, headers := range map[string][]tar.Header{
		`"../out": the name leads outside`: {{Name: "../out"}},
		`"/out": the name leads outside`:   {{Name: "/out"}},
		`"up/out"`:                         {link(tar.TypeSymlink, "up", ".."), {Name: "up/out"}},
		`"hard"`:                           {link(tar.TypeLink, "hard", "../archive")},
		"neither a file":                   {{Name: "pipe", Typeflag: tar.TypeFifo}},
		"more than 100":                    {{Name: "a", Size: 60}, {Name: "b", Size: 60}},
		"or 4 entries":                     {{Name: "a"}, {Name: "b"}, {Name: "c"}, {Name: "d"}, {Name: "e"}},
	} {
		top, err := unpack(t, headers...)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %s", err, want)
		}
		if beside, _ := os.ReadDir(top); len(beside) != 2 {
			t.Errorf("%s: the outer folder has %v, want only the archive and its folder", want, beside)
		}
	}
	top, err := unpack(t, link(tar.TypeSymlink, "a", "../out"), tar.Header{Name: "a", Size: 1})
	if beside, _ := os.ReadDir(top); err != nil || len(beside) != 2 {
		t.Errorf("a file over a link gave %v beside %v", err, beside)
	}
}
