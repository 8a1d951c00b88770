package cli

import (
	"strings"
	"time"

	"github.com/spf13/pflag"

	"ringside/spec"
)

// addImage adds the flags that run a command in an image.
func (s *submission) addImage(flags *pflag.FlagSet) {
	s.addKey(flags, "image", "", "image", "run in this `IMAGE`: docker://HOST/PATH:TAG, or the absolute path of a .sif on the nodes", nil)
	s.addList(flags, "mount", "mounts", "show the image a `PATH` of the nodes, or SRC:DST[:ro]; may be repeated")
	s.addKey(flags, "image-login", "", "image_login", "pull with the USER:PASSWORD in your secret `NAME`", nil)
}

func writeImages(t table, run spec.Run) {
	if len(run.Images) == 0 {
		t.field("image", run.Spec.Image)
	}
	for _, image := range run.Images {
		t.field("image", image.Reference)
		t.field("digest", image.Digest)
	}
	t.field("mounts", strings.Join(run.Spec.Mounts, ", "))
}

// pullPause is the least time between two lines on one step of a pull.
const pullPause = 5 * time.Second

// pullNews thins out the reports of a pull's progress.
type pullNews struct {
	step string
	at   time.Time
}

// isNews reports whether a node is getting an image, and a line on that is due.
func (n *pullNews) isNews(run spec.Run) bool {
	for _, image := range run.Images {
		if image.Pull == nil || image.Pull.Step == n.step && time.Since(n.at) < pullPause {
			continue
		}
		n.step = image.Pull.Step
		n.at = time.Now()
		return true
	}
	return false
}
