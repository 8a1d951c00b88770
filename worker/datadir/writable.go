package datadir

import (
	"errors"
	"os"
	"path/filepath"
)

// CheckWritable writes to the places that every run needs, to tell whether the disk works.
func (f *Folder) CheckWritable() error {
	for _, dir := range []string{f.Allocations(), filepath.Join(f.Blobs(), partialFolder)} {
		if err := checkWritable(dir); err != nil {
			return err
		}
	}
	return nil
}

func checkWritable(dir string) error {
	file, err := os.CreateTemp(dir, "probe")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(make([]byte, 64<<10))
	return errors.Join(err, file.Close())
}
