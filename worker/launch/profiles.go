package launch

import (
	"hash/crc32"
	"net"
	"slices"
	"strconv"
	"strings"

	"ringside/spec"
)

var profiles = map[string]func(*rank, Variables){
	spec.ProfilePaddle:    (*rank).paddle,
	spec.ProfileMindSpore: (*rank).mindspore,
	spec.ProfileOpenMPI:   (*rank).openmpi,
	spec.ProfileSlurm:     (*rank).slurm,
}

func (r *rank) paddle(set Variables) {
	l := r.allocation.Layout
	endpoints := make([]string, 0, r.trainers)
	taken := map[string]int{}
	for place, address := range l.Addresses {
		for range l.Slots[place] {
			taken[address]++
			endpoints = append(endpoints, net.JoinHostPort(address, strconv.Itoa(l.MasterPort+taken[address])))
		}
	}
	set.text(strings.Join(endpoints, ","), "PADDLE_TRAINER_ENDPOINTS")
	set.number(r.Rank, "PADDLE_TRAINER_ID", "PADDLE_GLOBAL_RANK")
	set.number(r.trainers, "PADDLE_TRAINERS_NUM", "PADDLE_GLOBAL_SIZE")
	set.number(r.LocalRank, "PADDLE_RANK_IN_NODE", "PADDLE_LOCAL_RANK")
	set.number(r.localTrainers, "PADDLE_LOCAL_SIZE")
	set.number(len(l.Nodes), "PADDLE_NNODES")
	if r.LocalRank < r.localTrainers {
		set.text(endpoints[r.first+r.LocalRank], "PADDLE_CURRENT_ENDPOINT")
		set.number(r.LocalRank, "FLAGS_selected_gpus")
	}
}

func (r *rank) mindspore(set Variables) {
	set.number(r.Rank, "RANK_ID")
	set.number(r.trainers, "RANK_SIZE")
	set.number(r.localTrainers, "DEVICE_NUM")
	set.text(r.node.RankTable, "RANK_TABLE_FILE", "MINDSPORE_HCCL_CONFIG_PATH")
	if r.LocalRank >= r.localTrainers {
		return
	}
	// A runtime numbers the visible devices from 0, whatever the table calls them.
	devices := r.allocation.Layout.Devices[r.allocation.Place]
	switch own := devices[r.LocalRank].Index; r.allocation.Device {
	case spec.DeviceCPU:
		set.number(own, "DEVICE_ID")
	case spec.DeviceAscend:
		lower := slices.DeleteFunc(slices.Clone(devices), func(d spec.Device) bool { return d.Index >= own })
		set.number(len(lower), "DEVICE_ID")
	default:
		set.number(r.LocalRank, "DEVICE_ID")
	}
}

func (r *rank) openmpi(set Variables) {
	set.number(r.Rank, "OMPI_COMM_WORLD_RANK")
	set.number(r.tasks, "OMPI_COMM_WORLD_SIZE")
	set.number(r.LocalRank, "OMPI_COMM_WORLD_LOCAL_RANK")
	set.number(r.localTasks, "OMPI_COMM_WORLD_LOCAL_SIZE")
}

func (r *rank) slurm(set Variables) {
	set.number(r.Rank, "SLURM_PROCID")
	set.number(r.LocalRank, "SLURM_LOCALID")
	set.number(r.allocation.Place, "SLURM_NODEID")
	set.number(r.tasks, "SLURM_NTASKS")
	set.number(r.localTasks, "SLURM_NTASKS_PER_NODE")
	set.number(len(r.allocation.Layout.Nodes), "SLURM_NNODES")
	set.text(strings.Join(r.allocation.Layout.Nodes, ","), "SLURM_NODELIST", "SLURM_JOB_NODELIST", "SLURM_STEP_NODELIST")
	job, err := strconv.ParseUint(r.allocation.RunID, 10, 64)
	if err != nil {
		job = uint64(crc32.ChecksumIEEE([]byte(r.allocation.RunID)))
	}
	set.text(strconv.FormatUint(job, 10), "SLURM_JOB_ID")
}
