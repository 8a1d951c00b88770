// Package doctor checks that a machine is fit to be a node, and says how to fix what is wrong.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"ringside/formats/textfile"
	"ringside/hardware/nvidia"
	"ringside/hardware/rdma"
	"ringside/internal/version"
	"ringside/spec"
	"ringside/verdict"
	"ringside/worker/health"
	"ringside/worker/inventory"
)

// The results of a check.
const (
	OK            = "ok"
	NotApplicable = "n/a"
	Warning       = "warning"
	Failed        = "failed"
)

// Result is one check.
type Result struct {
	Name   string `json:"name"`
	Result string `json:"result"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// patience is how long the driver has to answer.
const patience = 30 * time.Second

// Examine checks the machine whose sys and dev are under root. runAs says that its worker gives ranks another account.
func Examine(ctx context.Context, root string, runAs bool) []Result {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	results, gpus := checkDriver(ctx, root)
	if gpus {
		results = append(results, checkRankProgram(ctx)...)
		results = append(results, checkKernelLog(root))
	}
	results = append(results, checkMemlock(root, runAs), checkSharedMemory(root, gpus), checkApptainer(ctx, runAs))
	return append(results, checkLimits()...)
}

func checkDriver(ctx context.Context, root string) (_ []Result, gpus bool) {
	var node inventory.Node
	var states []Result
	answered := make(chan struct{})
	go func() { // not waited for: a call into a broken driver may never return
		defer close(answered)
		node, _ = inventory.Discover(ctx, inventory.Options{Root: root}) // only a choice of GPUs can be refused
		states = checkGPUs(node)
	}()
	select {
	case <-ctx.Done():
		return []Result{{"driver", Failed, fmt.Sprintf("it did not answer in %v", patience), "If nvidia-smi hangs too, reboot the node."}}, false
	case <-answered:
	}
	switch {
	case node.Device != spec.DeviceCUDA:
		return []Result{{"driver", NotApplicable, fmt.Sprintf("no NVIDIA GPU; this is a %s node, which needs no CUDA, NCCL or ringside-cuda", node.Device), ""}}, false
	case len(node.Devices) == 0 && len(node.Health) > 0:
		return []Result{{"driver", Failed, node.Health[0].Detail, node.Health[0].Advice}}, false
	}
	driver := Result{"driver", OK, fmt.Sprintf("%s, with %d x %s", node.Labels["driver_version"], len(node.Devices), node.Labels["gpu_model"]), ""}
	return append([]Result{driver}, states...), true
}

// checkGPUs fails for what would keep a GPU from being offered, or drain its node.
func checkGPUs(node inventory.Node) (results []Result) {
	if node.Device != spec.DeviceCUDA {
		return nil
	}
	driver := nvidia.Open()
	if driver == nil {
		return nil
	}
	defer driver.Close()
	for _, device := range node.Devices {
		state := driver.Read(device)
		for _, finding := range verdict.GPUFindings(device, state) {
			result := Failed
			if (verdict.Rules{}).For(finding) == verdict.ActionNote {
				result = Warning
			}
			results = append(results, Result{"GPUs", result, finding.Detail, finding.Advice})
		}
		if state.PCIeWidth < state.PCIeMaxWidth {
			results = append(results, Result{"GPUs", Warning, fmt.Sprintf("GPU %d has a PCIe link of x%d, and could have x%d", device.Index, state.PCIeWidth, state.PCIeMaxWidth),
				"Unless its slot is that narrow, or it narrows the link while idle, reseat the GPU or its riser."})
		}
	}
	if len(results) == 0 {
		return []Result{{"GPUs", OK, "the driver reports no fault", ""}}
	}
	return results
}

func checkRankProgram(ctx context.Context) []Result {
	executable, _ := os.Executable() // without it, PATH is still searched
	path, err := inventory.RankProgram(executable)
	if err != nil {
		return []Result{{"ringside-cuda", Failed, "it is neither beside ringside nor on PATH, so CUDA and NCCL are unchecked",
			"Build it with scripts/build-cuda, and put it in either place. Commands run without it."}}
	}
	cmd := exec.CommandContext(ctx, path, "version")
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	said := func(name string) string {
		if match := regexp.MustCompile(`(?m)^` + name + ` (\S.*)$`).FindSubmatch(output); match != nil {
			return strings.TrimSpace(string(match[1]))
		}
		return ""
	}
	why := cmp.Or(textfile.LastLine(output), fmt.Sprint(err))
	own := said("ringside-cuda")
	if own == "" {
		return []Result{{"ringside-cuda", Failed, "it does not start: " + why, "Install the driver's libcuda.so.1; in a container, pass the GPUs in with the compute capability."}}
	}
	results := []Result{{"ringside-cuda", OK, own + ", at " + path, ""}}
	if own != version.String() {
		results[0] = Result{"ringside-cuda", Warning, fmt.Sprintf("it is %s, and ringside is %s", own, version.String()), "Install both from one release."}
	}
	for _, library := range []struct{ name, fix string }{
		{"CUDA", "Install a driver for CUDA 12 or later."},
		{"NCCL", "Install NCCL 2 where the loader finds it, or set RINGSIDE_NCCL_LIBRARY for the worker."},
		{"cuBLAS", "Install cuBLAS, which training, diagnose and preflight need, or set RINGSIDE_CUBLAS_LIBRARY for the worker."},
	} {
		found := said(strings.ToLower(library.name))
		if found == "" {
			return append(results, Result{library.name, Failed, why, library.fix})
		}
		results = append(results, Result{library.name, OK, found, ""})
	}
	return results
}

func checkKernelLog(root string) Result {
	file, err := os.Open(filepath.Join(root, "dev/kmsg"))
	if err != nil {
		return Result{"kernel log", Warning, "Xid events cannot be seen: " + err.Error(), "Give the worker CAP_SYSLOG and /dev/kmsg, or name a copy of the log with --kernel-log."}
	}
	defer file.Close()
	return Result{"kernel log", OK, "Xid events can be seen", ""}
}

func checkMemlock(root string, runAs bool) Result {
	if findings := health.CheckMemlock(root, runAs); len(findings) > 0 {
		return Result{"memlock", Failed, findings[0].Detail, findings[0].Advice}
	}
	switch {
	case !rdma.Present(root):
		return Result{"memlock", NotApplicable, "there is no RDMA adapter that needs locked memory", ""}
	case len(health.CheckMemlock(root, true)) > 0:
		return Result{"memlock", OK, "CAP_IPC_LOCK lifts the limit; if the worker has --run-as, give doctor that too", ""}
	}
	return Result{"memlock", OK, "unlimited", ""}
}

func checkSharedMemory(root string, gpus bool) Result {
	const least = 1 << 30
	const fix = "Remount /dev/shm with more room, or give the container --shm-size=8g or --ipc=host."
	short := Warning // without GPUs, only data loaders need the room
	if gpus {
		short = Failed
	}
	free, err := health.FreeBytes(filepath.Join(root, "dev/shm"))
	switch {
	case err != nil:
		return Result{"/dev/shm", short, err.Error(), fix}
	case free < least:
		return Result{"/dev/shm", short, fmt.Sprintf("%.0f MiB free; NCCL and data loaders need 1 GiB or more", free/(1<<20)), fix}
	}
	return Result{"/dev/shm", OK, fmt.Sprintf("%.1f GiB free", free/(1<<30)), ""}
}
