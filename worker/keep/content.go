package keep

import (
	"io"
	"os"
	"strings"

	"ringside/wire"
	"ringside/worker/regular"
)

// content is what is uploaded of a change: a file's bytes, or a link's target.
type content struct {
	*io.SectionReader
	of   *change
	file *os.File // nil for a link
}

func (c *change) describe() wire.FileInfo {
	return wire.FileInfo{Modified: c.info.ModTime(), Executable: isExecutable(c.info), Link: isLink(c.info)}
}

func (c *change) open() (content, error) {
	if isLink(c.info) {
		target, err := c.root.Readlink(c.name)
		if err != nil {
			return content{}, err
		}
		target = c.portable(target)
		return content{io.NewSectionReader(strings.NewReader(target), 0, int64(len(target))), c, nil}, nil
	}
	file, _, err := regular.OpenIn(c.root, c.name)
	if err != nil {
		return content{}, err
	}
	return content{io.NewSectionReader(file, 0, c.info.Size()), c, file}, nil
}

// hasChanged reports whether it differs from what the scan of its folder saw.
func (c content) hasChanged() bool {
	stat := c.file.Stat
	if c.file == nil {
		stat = func() (os.FileInfo, error) { return c.of.root.Lstat(c.of.name) }
	}
	info, err := stat()
	return err != nil || stampOf(info) != stampOf(c.of.info)
}

func (c content) close() {
	if c.file != nil {
		c.file.Close()
	}
}
