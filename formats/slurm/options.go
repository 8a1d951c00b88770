package slurm

import "ringside/formats/sbatch"

func honoured(name string, short byte, value sbatch.Arity) sbatch.Option {
	return sbatch.Option{Name: name, Short: short, Value: value}
}

// ignored is an option that changes nothing here. srun takes it without a word, since a job may run it thousands of times.
func ignored(name string, short byte, value sbatch.Arity) sbatch.Option {
	return sbatch.Option{Name: name, Short: short, Value: value, Handling: sbatch.Noted}
}

func refused(name string, value sbatch.Arity, note string) sbatch.Option {
	return sbatch.Option{Name: name, Value: value, Handling: sbatch.Refused, Note: note}
}

const (
	flag     = sbatch.None
	valued   = sbatch.Required
	optional = sbatch.Optional
)

// SrunOptions is all that srun knows.
var SrunOptions = sbatch.Table{
	honoured("nodes", 'N', valued),
	honoured("ntasks", 'n', valued),
	honoured("ntasks-per-node", 0, valued),
	honoured("tasks-per-node", 0, valued),
	honoured("cpus-per-task", 'c', valued),
	honoured("nodelist", 'w', valued),
	honoured("exclude", 'x', valued),
	honoured("relative", 'r', valued),
	honoured("distribution", 'm', valued),
	honoured("gpus", 'G', valued),
	honoured("gpus-per-node", 0, valued),
	honoured("gpus-per-task", 0, valued),
	honoured("gres", 0, valued),
	honoured("gpu-bind", 0, valued),
	honoured("overlap", 0, flag),
	honoured("overcommit", 'O', flag),
	honoured("export", 0, valued),
	honoured("chdir", 'D', valued),
	honoured("input", 'i', valued),
	honoured("output", 'o', valued),
	honoured("error", 'e', valued),
	honoured("open-mode", 0, valued),
	honoured("label", 'l', flag),
	honoured("unbuffered", 'u', flag),
	honoured("kill-on-bad-exit", 'K', optional),
	honoured("wait", 'W', valued),
	honoured("time", 't', valued),
	honoured("jobid", 0, valued),
	honoured("job-name", 'J', valued),
	honoured("quiet", 'Q', flag),
	honoured("help", 'h', flag),
	honoured("version", 'V', flag),
	honoured("container-image", 0, valued),
	honoured("container-mounts", 0, valued),
	honoured("container-workdir", 0, valued),
	honoured("container-env", 0, valued),
	honoured("container-name", 0, valued),

	ignored("exclusive", 0, optional), // A step holds its cores and GPUs anyway.
	ignored("exact", 0, flag),
	ignored("whole", 0, flag),
	ignored("oversubscribe", 's', flag),
	ignored("mpi", 0, valued),
	ignored("cpu-bind", 0, valued),
	ignored("cpu_bind", 0, valued),
	ignored("mem-bind", 0, valued),
	ignored("mem_bind", 0, valued),
	ignored("accel-bind", 0, valued),
	ignored("hint", 0, valued),
	ignored("threads-per-core", 0, valued),
	ignored("ntasks-per-core", 0, valued),
	ignored("ntasks-per-socket", 0, valued),
	ignored("cpus-per-gpu", 0, valued),
	ignored("cpu-freq", 0, valued),
	ignored("gpu-freq", 0, valued),
	ignored("gres-flags", 0, valued),
	ignored("mem", 0, valued),
	ignored("mem-per-cpu", 0, valued),
	ignored("mem-per-gpu", 0, valued),
	ignored("account", 'A', valued),
	ignored("partition", 'p', valued),
	ignored("qos", 'q', valued),
	ignored("constraint", 'C', valued),
	ignored("reservation", 0, valued),
	ignored("comment", 0, valued),
	ignored("mail-type", 0, valued),
	ignored("mail-user", 0, valued),
	ignored("network", 0, valued),
	ignored("propagate", 0, optional),
	ignored("resv-ports", 0, optional),
	ignored("profile", 0, valued),
	ignored("slurmd-debug", 0, valued),
	ignored("signal", 0, valued), // Slurm too reads it only when it makes a job.
	ignored("no-kill", 'k', optional),
	ignored("disable-status", 'X', flag),
	ignored("quit-on-interrupt", 0, flag),
	ignored("verbose", 'v', flag),
	ignored("no-container-mount-home", 0, flag),
	ignored("no-container-remap-root", 0, flag),
	ignored("no-container-entrypoint", 0, flag),
	ignored("container-readonly", 0, flag),
	ignored("container-writable", 0, flag),

	refused("pty", optional, "a batch job has no terminal; use ringside exec -it or ringside shell"),
	refused("x11", optional, "use ringside forward for a port"),
	refused("multi-prog", flag, "choose the program by $SLURM_PROCID in a script"),
	refused("het-group", valued, "a job has one kind of node"),
	refused("ntasks-per-gpu", valued, "use --ntasks-per-node"),
	refused("gpus-per-socket", valued, "use --gpus-per-node"),
	refused("bcast", optional, "keep the program in the work folder, or on shared storage"),
	refused("prolog", valued, "run it in the script, before srun"),
	refused("epilog", valued, "run it in the script, after srun"),
	refused("task-prolog", valued, "run it in the task's own command"),
	refused("task-epilog", valued, "run it in the task's own command"),
	refused("immediate", optional, "a step waits for the cores and GPUs of other steps; use --overlap to share them"),
	refused("dependency", valued, "order steps in the script, or jobs with sbatch --dependency"),
	refused("preserve-env", flag, "tasks get their step's SLURM_NTASKS and SLURM_NNODES; pass the job's under other names"),
	refused("container", valued, "use --container-image"),
	refused("container-save", valued, "images are read-only here; build one and push it to a registry"),
	refused("container-mount-home", flag, "add the folder to --container-mounts"),
	refused("container-remap-root", flag, "tasks run as the job's own account"),
	refused("container-entrypoint", flag, "name the entry point in the command"),
}
