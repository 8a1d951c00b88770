package spec

import (
	"fmt"
	"strings"
	"unicode"
)

const maxTensorBoardFolders = 16

// ReadsTensorBoard reports whether the run's nodes look for TensorBoard's event files.
func (s *Spec) ReadsTensorBoard() bool {
	return !s.BuiltIn() && (s.TensorBoard == nil || len(s.TensorBoard) > 0)
}

func (s *Spec) validateTensorBoard(p *problems) {
	if len(s.TensorBoard) > maxTensorBoardFolders {
		p.add("tensorboard", "has %d folders; use at most %d, or name one above them", len(s.TensorBoard), maxTensorBoardFolders)
	}
	for i, folder := range s.TensorBoard {
		field := fmt.Sprintf("tensorboard[%d]", i)
		switch {
		case folder == "" || strings.ContainsFunc(folder, unicode.IsControl):
			p.add(field, "is not a folder's path; write one such as logs or /mnt/logs")
		case strings.Contains(folder, "://"):
			p.add(field, "%.80q is a URL; only folders on the nodes are read", folder)
		case strings.Contains(folder, "*"):
			p.add(field, "%.80q is a pattern; name a folder, and all below it are searched", folder)
		case folder == "~" || strings.HasPrefix(folder, "~/"):
			p.add(field, "%.80q starts with ~; write $HOME in its place", folder)
		}
	}
}
