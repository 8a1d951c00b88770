// Package regular opens the files that ranks write. A rank may have put anything in such a file's place,
// so it opens only regular files, and does not block on a pipe.
package regular

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

const flags = os.O_RDONLY | syscall.O_NONBLOCK | syscall.O_NOCTTY

var errNotRegular = errors.New("it is not a regular file")

// Open refuses a link. Its errors do not name the file.
func Open(path string) (*os.File, fs.FileInfo, error) {
	file, err := os.OpenFile(path, flags|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, nil, errors.Unwrap(err)
	}
	return check(file)
}

// OpenIn follows a link, but not out of the folder.
func OpenIn(folder *os.Root, name string) (*os.File, fs.FileInfo, error) {
	file, err := folder.OpenFile(name, flags, 0)
	if err != nil {
		return nil, nil, err
	}
	return check(file)
}

func check(file *os.File) (*os.File, fs.FileInfo, error) {
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errNotRegular
	}
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}
