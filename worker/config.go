package worker

import (
	"crypto/tls"
	"fmt"
	"log/slog"

	"ringside/spec"
	"ringside/worker/attempt"
	"ringside/worker/health"
)

// Config describes one worker. Server, Token and DataDir are required.
type Config struct {
	Server string // a URL, such as http://host:7464
	Token  string
	// Name is the node's name. Default: the host's.
	Name string
	// DataDir holds the worker's identity, allocations and cache. One worker uses it at a time.
	DataDir string
	// Advertise is the host or IP at which other nodes reach this one. Default:
	// the local address of the connection to the server.
	Advertise string
	Version   string
	// Slots is the number of ranks that a node without GPUs takes. Default: the CPU count.
	Slots int
	// Resources is the cores and memory that runs may have. For a zero field, the worker finds out.
	Resources spec.Resources
	// Labels are laid over those that the worker finds.
	Labels map[string]string
	// GPUs picks by index among those that CUDA_VISIBLE_DEVICES allows. Nil is all
	// of them, and an empty list makes a CPU node.
	GPUs []int
	// ShareGPUs offers GPUs although other programs use them.
	ShareGPUs bool
	TLS       *tls.Config
	// RunAs is the account that ranks get, or [attempt.RunAsOwner]. Default: the worker's own.
	RunAs string
	// ImageCache bounds the images that are kept, beyond those in use. Default: 100 GiB.
	ImageCache spec.Memory
	// InsecureRegistries are those, as HOST or HOST:PORT, that may be reached without TLS.
	InsecureRegistries []string
	// Root is where /sys, /dev and /etc are found. Default: /.
	Root   string
	Health health.Options
	// Executable runs supervisors and CPU ranks. Default: this program.
	Executable string
	Log        *slog.Logger
}

func (c *Config) check() error {
	switch {
	case !spec.ValidNodeName(c.Name):
		return fmt.Errorf("%q cannot be a node's name; use %s", c.Name, spec.NodeNameRule)
	case c.Slots < 0:
		return fmt.Errorf("a node cannot have %d slots", c.Slots)
	case c.Resources.CPUs < 0 || c.Resources.Memory < 0:
		return fmt.Errorf("a node cannot offer %d cores and %d bytes of memory", c.Resources.CPUs, c.Resources.Memory)
	case c.DataDir == "":
		return fmt.Errorf("node %s needs a data folder", c.Name)
	}
	return attempt.CheckRunAs(c.RunAs)
}
