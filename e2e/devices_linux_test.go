package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"ringside/internal/standin"
	"ringside/internal/testcluster"
	"ringside/spec"
)

// rocmTree writes the sysfs of a machine with a CPU, two GPUs and two adapters, as amdgpu and mlx5 lay it out.
// Each GPU shares a PCI bridge with the other's number of adapter, and only cpu is near either.
func rocmTree(m *testcluster.Machine, cpu int) string {
	root := filepath.Join(m.Home, "host")
	link := func(target, name string) {
		if err := errors.Join(os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755), os.Symlink(filepath.Join(root, target), filepath.Join(root, name))); err != nil {
			m.T.Fatal(err)
		}
	}
	write(m, "host/dev/kfd", "")
	write(m, "host/sys/class/kfd/kfd/topology/nodes/0/properties", "cpu_cores_count 64\nsimd_count 0\ndrm_render_minor 0\n")
	for gpu, node := range []int{2, 10} {
		write(m, fmt.Sprint("host/dev/dri/renderD", 128+gpu), "")
		write(m, fmt.Sprintf("host/sys/class/kfd/kfd/topology/nodes/%d/properties", node),
			fmt.Sprintf("simd_count 416\ngfx_target_version 90010\nlocation_id %d\ndomain 0\ndrm_render_minor %d\nunique_id 7\n", (0xc1+gpu)<<8, 128+gpu))
		bridge, bus := fmt.Sprintf("sys/devices/pci0000:%d0/bridge/", gpu), fmt.Sprintf("0000:c%d:00.0", gpu+1)
		write(m, "host/"+bridge+bus+"/local_cpulist", fmt.Sprintln(cpu))
		write(m, "host/"+bridge+bus+"/numa_node", "0\n")
		write(m, "host/"+bridge+"nic/numa_node", "0\n")
		link(bridge+bus, "sys/bus/pci/devices/"+bus)
		link(bridge+"nic", fmt.Sprintf("sys/class/infiniband/mlx5_%d/device", 1-gpu))
		write(m, fmt.Sprintf("host/sys/class/infiniband/mlx5_%d/ports/1/state", 1-gpu), "4: ACTIVE\n")
	}
	return root
}

func TestROCmGPUsAreAssignedAndRanksBoundToWhatIsNearest(t *testing.T) {
	t.Parallel()
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		t.Fatal(err)
	}
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	c.StartWorker("amd-1", "--host-root", rocmTree(c.Machine, cpu))
	wantText(t, c.MustRun("nodes"), "2/2", "2 x AMD gfx90a")
	wantText(t, c.MustRun("run", "--ranks-per-node", "2", "--set", "bind=[numa, nic]", "--", `echo $HIP_VISIBLE_DEVICES $UCX_NET_DEVICES $NCCL_IB_HCA $(grep Cpus_allowed_list /proc/self/status).`),
		fmt.Sprintf("[0] 0,1 mlx5_1:1 =mlx5_0:1,mlx5_1:1 Cpus_allowed_list: %d.", cpu), "[1] 0,1 mlx5_0:1 =mlx5_0:1,mlx5_1:1")
}

func TestAGPUWithAForeignProcessIsNotOffered(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	busy := write(c.Machine, "busy", "0 4242\n")
	c.StartWorkerWith("gpu-1", append(standin.Host(t, 2), "RINGSIDE_STANDIN_PROCESSES="+busy))
	wantText(t, c.MustRun("nodes"), "1/2", "GPU 0 is in use by process 4242")
	wantText(t, c.MustRun("run", "--", "printenv", "CUDA_VISIBLE_DEVICES"), "1\n")
	run := c.Submit("kind: command\nranks_per_node: 2\ncommand: 'true'")
	c.AwaitRun(run, "says why it waits", func(run spec.Run) bool { return strings.Contains(run.Reason, "process 4242") })
	write(c.Machine, "busy", "")
	c.Finish(run, spec.Succeeded)
}
