// Package launch works out what an allocation's processes are told about their run:
// the variables and files that torchrun, mpirun and similar launchers would give them.
// It does no I/O.
package launch

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ringside/formats/ranktable"
	"ringside/spec"
	"ringside/wire"
)

// Node is what the worker adds to an allocation.
type Node struct {
	Name string
	// Device and Devices are what the node's slots are, whatever the run asked for.
	Device  spec.DeviceKind
	Devices []spec.Device
	// Hostfile and RankTable are where the worker keeps those files, and SSH is the ssh replacement.
	Hostfile, RankTable, SSH string
	// MPIFolder is for Open MPI's own files. It exists only if [SharesHost].
	MPIFolder string
}

// Variables is a part of an environment.
type Variables map[string]string

func (v Variables) number(value int, names ...string) { v.text(strconv.Itoa(value), names...) }

func (v Variables) text(value string, names ...string) {
	for _, name := range names {
		v[name] = value
	}
}

// Environment is what a process is told. The variables in set override the worker's environment
// and the spec's, and both of those override defaults. Its error is a [*spec.Cause].
func Environment(allocation *wire.Allocation, p wire.Process, node Node) (set, defaults Variables, err error) {
	set = Variables{"RINGSIDE_RUN_ID": allocation.RunID, "RINGSIDE_NODE": node.Name}
	defaults = Variables{}
	set.number(allocation.Attempt, "RINGSIDE_ATTEMPT")
	if err := set.devices(allocation, p, node); err != nil {
		return nil, nil, err
	}
	if allocation.Layout == nil {
		return set, defaults, nil
	}
	if err := Check(allocation); err != nil {
		return nil, nil, err
	}
	r := newRank(allocation, p, node)
	set["RINGSIDE_HOSTFILE"] = node.Hostfile
	if allocation.Spec.Slurm != nil {
		r.batchJob(set, defaults)
		return set, defaults, nil
	}
	r.pytorch(set, defaults)
	switch allocation.Spec.Launch {
	case spec.LaunchPerNode:
		r.torchrun(set)
	case spec.LaunchLeader:
		r.mpirun(set, defaults)
	}
	for _, name := range r.misleading() {
		delete(set, name)
	}
	if allocation.Spec.ReadersPerNode > 0 || allocation.Spec.HasProfile(spec.ProfilePaddle) {
		set["IS_TRAINER"] = "1"
		set["IS_READER"] = "0"
		if r.reader() {
			set["IS_TRAINER"] = "0"
			set["IS_READER"] = "1"
		}
	}
	for _, name := range allocation.Spec.Profiles {
		if profile := profiles[name]; profile != nil {
			profile(r, set)
		}
	}
	return set, defaults, nil
}

// Check refuses an inconsistent layout, with a [*spec.Cause].
func Check(allocation *wire.Allocation) error {
	l := allocation.Layout
	nodes := len(l.Nodes)
	fits := len(l.Slots) == nodes && allocation.Place >= 0 && allocation.Place < nodes
	if allocation.Spec.HasProfile(spec.ProfilePaddle) || allocation.Spec.HasProfile(spec.ProfileMindSpore) || allocation.Spec.Slurm != nil {
		fits = fits && len(l.Addresses) == nodes
	}
	if allocation.Spec.HasProfile(spec.ProfileMindSpore) {
		fits = fits && len(l.Devices) == nodes && len(l.Devices[allocation.Place]) == l.Slots[allocation.Place]
	}
	if fits {
		return nil
	}
	return &spec.Cause{
		Code: spec.CauseExit, Evidence: fmt.Sprintf("the server's layout of %d nodes does not describe node %d in full", nodes, allocation.Place),
		Advice: "Check that the server and the worker are of one version.",
	}
}

// Hostfile lists the attempt's nodes as Open MPI and DeepSpeed read them.
func Hostfile(l *wire.Layout) string {
	var text strings.Builder
	for i, name := range l.Nodes {
		fmt.Fprintf(&text, "%s slots=%d\n", name, l.Slots[i])
	}
	return text.String()
}

// RankTable describes the attempt as HCCL reads it.
func RankTable(l *wire.Layout) (table ranktable.Table) {
	rank := 0
	for place, devices := range l.Devices {
		server := ranktable.Server{ID: l.Addresses[place]}
		for _, device := range devices {
			server.Devices = append(server.Devices, ranktable.Device{ID: device.Index, Rank: rank, Address: device.Address})
			rank++
		}
		table.Servers = append(table.Servers, server)
	}
	return table
}

// rank is one process's place in its attempt.
type rank struct {
	wire.Process
	allocation *wire.Allocation
	node       Node
	// Trainers take a slot each. Tasks are the processes that we start, readers and launchers included.
	trainers, localTrainers int
	tasks, localTasks       int
	first                   int // the number of this node's first trainer
}

func newRank(allocation *wire.Allocation, p wire.Process, node Node) *rank {
	r := &rank{Process: p, allocation: allocation, node: node, localTrainers: allocation.Layout.Slots[allocation.Place]}
	for place, slots := range allocation.Layout.Slots {
		if place == allocation.Place {
			r.first = r.trainers
		}
		r.trainers += slots
	}
	nodes := len(allocation.Layout.Nodes)
	readers := allocation.Spec.ReadersPerNode
	r.tasks = r.trainers + nodes*readers
	r.localTasks = r.localTrainers + readers
	if !r.single() {
		r.tasks = nodes
		r.localTasks = 1
	}
	return r
}

// single reports whether the process is one rank, and not a launcher of several.
func (r *rank) single() bool {
	return r.allocation.Spec.Launch != spec.LaunchPerNode && r.allocation.Spec.Launch != spec.LaunchLeader
}

func (r *rank) reader() bool { return r.Role == wire.RoleReader }

func (r *rank) pytorch(set, defaults Variables) {
	l := r.allocation.Layout
	set.number(r.Rank, "RANK", "ROLE_RANK")
	set.number(r.LocalRank, "LOCAL_RANK")
	set.number(r.allocation.Place, "GROUP_RANK", "NODE_RANK")
	set.number(r.trainers, "WORLD_SIZE", "ROLE_WORLD_SIZE")
	set.number(r.localTrainers, "LOCAL_WORLD_SIZE")
	set.number(len(l.Nodes), "GROUP_WORLD_SIZE")
	set.text(l.MasterAddr, "MASTER_ADDR")
	set.number(l.MasterPort, "MASTER_PORT")
	set.text(r.allocation.RunID, "TORCHELASTIC_RUN_ID")
	set.number(r.allocation.Attempt-1, "TORCHELASTIC_RESTART_COUNT")
	set.number(r.allocation.Spec.MaxRestarts, "TORCHELASTIC_MAX_RESTARTS")

	r.pythonDefaults(defaults)
}

// batchJob has none of PyTorch's variables, since Slurm sets none, and frameworks would go by those and not by Slurm's.
func (r *rank) batchJob(set, defaults Variables) {
	r.pythonDefaults(defaults)
	r.mpirun(set, defaults)
	// Open MPI would otherwise take this for Slurm, and start its daemons with srun.
	defaults.text("^slurm", "OMPI_MCA_plm", "OMPI_MCA_ras", "PRTE_MCA_plm", "PRTE_MCA_ras")
}

func (r *rank) pythonDefaults(defaults Variables) {
	defaults.text("1", "TORCH_NCCL_ASYNC_ERROR_HANDLING", "PYTHONUNBUFFERED")
	if r.localTrainers+r.allocation.Spec.ReadersPerNode > 1 {
		defaults["OMP_NUM_THREADS"] = "1"
	}
}

// misleading names the variables that a launcher's children would inherit, and take for their own.
// Lightning also starts no children when it sees LOCAL_RANK or TORCHELASTIC_RUN_ID.
func (r *rank) misleading() []string {
	launch := r.allocation.Spec.Launch
	switch {
	case launch == spec.LaunchLeader && r.trainers > 1:
		return []string{"RANK", "ROLE_RANK", "LOCAL_RANK", "TORCHELASTIC_RUN_ID"}
	case launch == spec.LaunchPerNode && r.trainers > len(r.allocation.Layout.Nodes):
		return []string{"LOCAL_RANK", "TORCHELASTIC_RUN_ID"}
	}
	return nil
}

// torchrun gives the flags that a bare torchrun lacks. Those on its command line win.
func (r *rank) torchrun(set Variables) {
	l := r.allocation.Layout
	set.number(len(l.Nodes), "PET_NNODES")
	set.number(r.localTrainers, "PET_NPROC_PER_NODE")
	set.number(r.allocation.Place, "PET_NODE_RANK")
	set.text(l.MasterAddr, "PET_MASTER_ADDR")
	set.number(l.MasterPort, "PET_MASTER_PORT")
}

// mpirun points Open MPI 4 and 5 at the hostfile and the ssh replacement.
func (r *rank) mpirun(set, defaults Variables) {
	set.text(r.node.SSH, "OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent")
	set.text("1", "OMPI_MCA_plm_rsh_no_tree_spawn", "PRTE_MCA_plm_ssh_no_tree_spawn") // that path is this node's own
	defaults.text("ssh", "PDSH_RCMD_TYPE")
	defaults.text(r.node.Hostfile, "OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile")
	if !SharesHost(r.allocation) {
		return
	}
	// Open MPI names its files by the host, so two nodes of one host would clear and overwrite each other's.
	defaults.text(r.node.MPIFolder, "OMPI_MCA_orte_tmpdir_base", "PRTE_MCA_prte_tmpdir_base")
	if r.Role == wire.RoleSSH { // mpirun would give its own value to the ranks of every node
		defaults.text(r.node.MPIFolder, "OMPI_MCA_btl_vader_backing_directory")
	}
}

// SharesHost reports whether two of an attempt's nodes have one address, as the workers of `ringside up` do.
// It is false if the layout has no addresses.
func SharesHost(allocation *wire.Allocation) bool {
	addresses := allocation.Layout.Addresses
	distinct := slices.Compact(slices.Sorted(slices.Values(addresses)))
	return len(distinct) < len(addresses)
}
