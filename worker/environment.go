package worker

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ringside/spec"
	"ringside/wire"
)

// markerVariable is how a share's processes are found if their supervisor dies.
const markerVariable = "RINGSIDE_SHARE"

// marker holds the worker's id, since several workers on one machine may have shares of one attempt.
func (s *share) marker() string { return s.w.folder.workerID + "/" + s.id }

// withoutCredentials drops the variables that hold our secrets, by name or by value.
func withoutCredentials(environ []string, token string) []string {
	return slices.DeleteFunc(environ, func(entry string) bool {
		switch name, value, _ := strings.Cut(entry, "="); name {
		case "RINGSIDE_TOKEN", "RINGSIDE_ADMIN_TOKEN", "RINGSIDE_WORKER_TOKEN", "RINGSIDE_DB":
			return true
		default:
			return strings.Contains(value, token)
		}
	})
}

// environment is what is laid over the worker's own, for one process.
func (s *share) environment(want *wire.Share, p wire.Process) (map[string]string, error) {
	env := map[string]string{"PWD": filepath.Join(s.dir, workFolder)}
	maps.Copy(env, want.Spec.Env)
	maps.Copy(env, p.Env)
	env["RINGSIDE_ARTIFACTS"] = filepath.Join(s.dir, artifactsFolder)
	env[markerVariable] = s.marker()
	visible, err := visibleDevices(want, s.w.hello.Devices)
	if s.w.hello.Device == spec.DeviceCUDA {
		env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID" // the order in which NVML numbers them
		env["CUDA_VISIBLE_DEVICES"] = visible
	}
	return env, err
}

// visibleDevices lists the indexes of the share's GPUs, in the order of its local ranks.
func visibleDevices(want *wire.Share, devices []spec.Device) (string, error) {
	if want.Device != spec.DeviceCUDA {
		return "", nil
	}
	byLocalRank := func(a, b wire.Process) int { return cmp.Compare(a.LocalRank, b.LocalRank) }
	var indexes []string
	for _, p := range slices.SortedStableFunc(slices.Values(want.Processes), byLocalRank) {
		for _, slot := range p.Slots {
			if slot < 0 || slot >= len(devices) {
				return "", &spec.Cause{
					Code:     spec.CauseInvalidDevice,
					Evidence: fmt.Sprintf("the run was given the GPU in slot %d, but the node now offers %d GPUs", slot, len(devices)),
					Advice:   "See what ringside nodes says of the node, and submit the run again.",
				}
			}
			if index := strconv.Itoa(devices[slot].Index); !slices.Contains(indexes, index) {
				indexes = append(indexes, index)
			}
		}
	}
	return strings.Join(indexes, ","), nil
}
