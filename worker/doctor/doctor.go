// Package doctor checks that a machine is fit to be a node, and says how to mend what is not.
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

	"golang.org/x/sys/unix"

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

// Examine checks the machine whose sys and dev are under root.
func Examine(ctx context.Context, root string) []Result {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	driver, gpus := checkDriver(ctx, root)
	results := []Result{driver}
	if gpus {
		results = append(append(results, checkRankProgram(ctx)...), checkKernelLog(root))
	}
	return append(results, checkMemlock(root), checkSharedMemory(root, gpus))
}

func checkDriver(ctx context.Context, root string) (_ Result, gpus bool) {
	found := make(chan inventory.Node, 1)
	go func() { // not waited for: a call into a broken driver may never return
		node, _ := inventory.Discover(ctx, inventory.Options{Root: root}) // only a choice of GPUs can be refused
		found <- node
	}()
	select {
	case <-ctx.Done():
		return Result{"driver", Failed, fmt.Sprintf("it did not answer in %v", patience), "If nvidia-smi hangs too, reboot the node."}, false
	case node := <-found:
		switch {
		case node.Device != spec.DeviceCUDA:
			return Result{"driver", NotApplicable, fmt.Sprintf("no NVIDIA GPU; this is a %s node, which needs no CUDA, NCCL or ringside-cuda", node.Device), ""}, false
		case len(node.Devices) == 0 && len(node.Health) > 0:
			return Result{"driver", Failed, node.Health[0].Detail, node.Health[0].Advice}, false
		}
		return Result{"driver", OK, fmt.Sprintf("%s, with %d x %s", node.Labels["driver_version"], len(node.Devices), node.Labels["gpu_model"]), ""}, true
	}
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
	why, own := cmp.Or(verdict.LastLine(output), fmt.Sprint(err)), said("ringside-cuda")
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

func checkMemlock(root string) Result {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit); err != nil {
		return Result{"memlock", Warning, err.Error(), "Check `ulimit -l` by hand."}
	}
	cards, _ := filepath.Glob(filepath.Join(root, "sys/class/infiniband/*"))
	switch {
	case limit.Cur == unix.RLIM_INFINITY:
		return Result{"memlock", OK, "unlimited", ""}
	case len(cards) == 0:
		return Result{"memlock", NotApplicable, fmt.Sprintf("%d KiB, and there is no RDMA card that needs more", limit.Cur>>10), ""}
	}
	return Result{"memlock", Failed, fmt.Sprintf("%d KiB is too little for RDMA", limit.Cur>>10),
		"Start the worker with `ulimit -l unlimited`, LimitMEMLOCK=infinity in systemd, or --ulimit memlock=-1 in Docker."}
}

func checkSharedMemory(root string, gpus bool) Result {
	const least, fix = 1 << 30, "Remount /dev/shm with more room, or give the container --shm-size=8g or --ipc=host."
	short := Warning // only data loaders miss it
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
