package datadir

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"ringside/spec"
)

func TestBlobCacheDropsTheLeastRecentlyUsed(t *testing.T) {
	dir := t.TempDir()
	downloads := ""
	cache, err := OpenBlobCache(filepath.Join(dir, "blobs"), 8, func(_ context.Context, blob spec.Path, file *os.File) error {
		downloads += Digest(blob)
		_, err := file.WriteString(strings.Repeat(Digest(blob), 4))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	const uses = "abacab"
	for i, name := range uses {
		if err := cache.Place(t.Context(), spec.BlobPrefix+spec.Path(name), filepath.Join(dir, fmt.Sprint(i))); err != nil {
			t.Fatal(err)
		}
		// File times are coarse, so age everything by hand.
		blobs, _ := filepath.Glob(filepath.Join(dir, "blobs", "?"))
		for _, blob := range blobs {
			info, _ := os.Stat(blob)
			_ = os.Chtimes(blob, time.Time{}, info.ModTime().Add(-time.Hour))
		}
	}
	if downloads != "abcb" {
		t.Errorf("using %s downloaded %s", uses, downloads)
	}
	for i, name := range uses {
		if got, _ := os.ReadFile(filepath.Join(dir, fmt.Sprint(i))); string(got) != strings.Repeat(string(name), 4) {
			t.Errorf("use %d now reads %q", i, got)
		}
	}
}
