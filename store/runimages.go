package store

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"ringside/spec"
)

// shownImages leaves out the progress of a pull that the end of its attempt cut short.
func (r *Run) shownImages() []spec.RunImage {
	images := slices.Clone(r.Images)
	if r.State != spec.Starting && r.State != spec.Running {
		for i := range images {
			images[i].Pull = nil
		}
	}
	return images
}

// pullNote is what a run's reason gains while a node gets an image.
func (r *Run) pullNote() string {
	for _, image := range r.shownImages() {
		pull := image.Pull
		if pull == nil {
			continue
		}
		note := fmt.Sprintf("; %s is %s %s", pull.Node, pull.Step, image.Reference)
		if pull.TotalBytes > 0 {
			return fmt.Sprintf("%s: %s of %s", note, humanize.IBytes(uint64(pull.Bytes)), humanize.IBytes(uint64(pull.TotalBytes)))
		}
		if pull.Seconds > 0 {
			return fmt.Sprintf("%s, for %v so far", note, time.Duration(pull.Seconds)*time.Second)
		}
		return note
	}
	return ""
}
