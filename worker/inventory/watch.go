//go:build linux && cgo

package inventory

import "github.com/NVIDIA/go-nvml/pkg/nvml"

// Watch keeps NVML open, to ask it about the GPUs again and again. It serves one goroutine.
type Watch struct{ library nvml.Interface }

// OpenWatch is nil if NVML does not start.
func OpenWatch() *Watch {
	nvmlInUse.Lock()
	defer nvmlInUse.Unlock()
	if library := nvml.New(); library.Init() == nvml.SUCCESS {
		return &Watch{library}
	}
	return nil
}

// Close lets go of NVML.
func (w *Watch) Close() {
	nvmlInUse.Lock()
	defer nvmlInUse.Unlock()
	_ = w.library.Shutdown() // nothing more is asked of it
}

// has guards a call, since one to a function that the library lacks kills the process.
func (w *Watch) has(function string) bool {
	return w.library.Extensions().LookupSymbol(function) == nil
}

// Processes has the ids of those that compute on each GPU, by its index.
func (w *Watch) Processes() map[int][]int {
	pids := map[int][]int{}
	count, result := w.library.DeviceGetCount()
	for index := 0; index < count && result == nvml.SUCCESS && w.has("nvmlDeviceGetComputeRunningProcesses_v3"); index++ {
		if handle, result := w.library.DeviceGetHandleByIndex(index); result == nvml.SUCCESS {
			processes, _ := handle.GetComputeRunningProcesses() // none, if it cannot tell
			for _, p := range processes {
				pids[index] = append(pids[index], int(p.Pid))
			}
		}
	}
	return pids
}
