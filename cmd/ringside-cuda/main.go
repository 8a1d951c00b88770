//go:build cuda

// Ringside-cuda is the rank program for GPUs, which a worker starts. It is separate
// from ringside because it cannot start without NVIDIA's driver. Build it with
// scripts/build-cuda.
package main

import (
	"fmt"
	"os"

	"ringside/internal/version"
	"ringside/rank"
	"ringside/rank/collective"
	"ringside/rank/collective/nccl"
	"ringside/rank/collective/nccl/libnccl"
	"ringside/rank/device"
	"ringside/rank/device/cuda"
	"ringside/spec"
	"ringside/wire"
)

const usage = `Usage:
  ringside-cuda version     show the versions of this program, the driver, NCCL and cuBLAS
  ringside-cuda rank FILE   run one rank; a worker does this
  ringside-cuda test FILE   test one GPU; a rank of a diagnosis does this
`

func main() {
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "rank":
		os.Exit(rank.Main(args[1], open))
	case len(args) == 2 && args[0] == "test":
		os.Exit(rank.TesterMain(args[1], open))
	case len(args) == 1 && (args[0] == "version" || args[0] == "--version"):
		os.Exit(showVersions())
	case len(args) == 1 && (args[0] == "help" || args[0] == "--help" || args[0] == "-h"):
		fmt.Print(usage)
	default:
		fmt.Fprint(os.Stderr, usage)
		os.Exit(2)
	}
}

func open(job *wire.Job, rv collective.Rendezvous) (device.Device, collective.Transport, error) {
	gpu, err := cuda.Open(job.LocalRank)
	if err != nil {
		return nil, nil, err
	}
	transport, err := nccl.New(gpu, rv, os.Stdout)
	if err != nil {
		return nil, nil, err
	}
	if job.Spec.Kind != spec.KindDiagnose { // a diagnosis opens each GPU several times
		fmt.Printf("GPU %d: %s at %s, CUDA driver %s, NCCL %s\n",
			job.LocalRank, gpu.Info().Name, gpu.Info().BusID, cuda.DriverVersion(), transport.Fabric().Library)
	}
	return gpu, transport, nil
}

// showVersions fails if NCCL is missing, so that it also checks an installation.
// The worker takes its nccl_version label from this output.
func showVersions() int {
	fmt.Println("ringside-cuda", version.String())
	fmt.Println("cuda", cuda.DriverVersion())
	if capability, err := cuda.LeastCapability(); err == nil {
		fmt.Println("compute capability", capability)
	}
	lib, err := libnccl.Load(os.Stderr)
	if err != nil {
		fmt.Fprintln(os.Stderr, "ringside-cuda:", err)
		return 1
	}
	fmt.Printf("nccl %s\n  from %s\n", lib.Version, lib.Path)
	if blas, err := cuda.LoadCuBLAS(); err != nil {
		fmt.Println("no cuBLAS, which only training needs:", err)
	} else {
		fmt.Printf("cublas %s\n  from %s\n", blas.Version, blas.Path)
	}
	return 0
}
