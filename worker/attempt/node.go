// Package attempt runs one node's part of an attempt, an [Allocation]. It prepares the
// folder and the inputs, has a supervisor start the processes, follows them to their end,
// saves their files, and deletes the folder once the server no longer lists the allocation.
//
// The worker creates allocations with [Node.New] and [Node.Adopt], passes on the server's
// wishes with [Allocation.Update], and reads [Allocation.Status]. An allocation knows the
// worker only as an [Owner].
package attempt

import (
	"log/slog"
	"sync"

	"ringside/spec"
	"ringside/worker/cgroup"
	"ringside/worker/container"
	"ringside/worker/datadir"
	"ringside/worker/images"
	"ringside/worker/keep"
	"ringside/worker/proc"
	"ringside/worker/shipper"
	"ringside/worker/supervisor"
	"ringside/worker/uplink"
)

// Node is what all of a worker's allocations have in common. It must not change once the first exists.
type Node struct {
	Name    string
	Device  spec.DeviceKind
	Devices []spec.Device
	Labels  map[string]string
	// Root is where /sys is found.
	Root string
	// RunAs is the account that ranks get, or [RunAsOwner]. If empty, they get the worker's.
	RunAs string
	// Env is the worker's environment, without its credentials.
	Env []string
	// Program runs CPU ranks and the ssh replacement.
	Program *proc.Program
	// Apptainer is nil if none works on the node.
	Apptainer *container.Apptainer

	Folder      *datadir.Folder
	Blobs       *datadir.BlobCache
	Unpacked    *datadir.UnpackedCache
	Images      *images.Cache
	Probe       *datadir.Installation
	Held        *keep.Held
	Server      *uplink.Server
	Supervisors *supervisor.Pool
	Cgroups     *cgroup.Tree
	Shipper     *shipper.Shipper
	Log         *slog.Logger
	// Tasks counts the allocations' goroutines, so that the worker can wait for them.
	Tasks *sync.WaitGroup
}

// Owner is the worker, as an allocation sees it. Except for StatusChanged, its methods
// are called without the allocation's lock, so they may call back into any allocation.
type Owner interface {
	// StatusChanged says that [Allocation.Status] may differ. It must not block.
	StatusChanged()
	// Blocked reports whether an older allocation still holds one of a's slots.
	Blocked(a *Allocation) bool
	// SlotsFreed says that an allocation has no process left.
	SlotsFreed()
	// HeldFilesChanged says that files were added to [Node.Held].
	HeldFilesChanged()
	// Address is the host or IP at which other nodes reach this one.
	Address() string
	// ServerRevision is the revision of the protocol that the server last stated.
	ServerRevision() int
}
