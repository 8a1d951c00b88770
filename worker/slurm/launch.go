package slurm

import (
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"ringside/formats/slurm"
	"ringside/spec"
	"ringside/wire"
	"ringside/worker/regular"
	"ringside/worker/tasklink"
)

// maxScriptBytes is how much of a task's script is searched for a launcher.
const maxScriptBytes = 256 << 10

func newLaunch(job *Job, options *slurm.Srun, env map[string]string) (*wire.StepLaunch, error) {
	dir := options.Dir
	if !filepath.IsAbs(dir) {
		current, err := os.Getwd()
		if err != nil {
			return nil, fmt.Errorf("find the current folder: %w", err)
		}
		dir = filepath.Join(current, dir)
	}
	launch := &wire.StepLaunch{Args: options.Command, Env: options.Export.Apply(env), Dir: dir, Origin: job.folder, Names: job.Names, Seed: tasklink.NewSeed()}
	for name, value := range env {
		if _, exported := launch.Env[name]; !exported && (strings.HasPrefix(name, "SLURM") || name == "PATH") {
			launch.Env[name] = value
		}
	}
	maps.Copy(launch.Env, options.Variables)
	launch.Merged = options.Error == "" && (options.Output != "" || sameFile(os.Stdout, os.Stderr))
	image, err := imageOf(job, options)
	if err != nil || image == "" {
		return launch, err
	}
	return launch, useImage(launch, image, options)
}

// useImage takes pyxis's options. Their relative paths start at srun's folder.
func useImage(launch *wire.StepLaunch, image string, options *slurm.Srun) (err error) {
	absolute := func(path string) string {
		if strings.HasPrefix(path, ".") {
			return launch.Dir + "/" + path
		}
		return path
	}
	launch.Image, err = spec.ImageFromPyxis(absolute(image))
	if err != nil {
		return fmt.Errorf("--container-image=%.300s %w", image, err)
	}
	for _, mount := range options.Mounts {
		if _, err := spec.ParseMount(absolute(mount)); err != nil {
			return fmt.Errorf("--container-mounts=%.300s %w", mount, err)
		}
		launch.Mounts = append(launch.Mounts, absolute(mount))
	}
	launch.Workdir = options.Workdir
	launch.KeptEnv = options.ContainerEnv
	return nil
}

// imageOf is the step's image, if it has one. A container's name stands for the image that an earlier step gave with it.
func imageOf(job *Job, options *slurm.Srun) (string, error) {
	name := options.ContainerName
	if name == "" {
		return options.Image, nil
	}
	path := filepath.Join(job.folder, NotesFolder, fmt.Sprintf("container-%.100x", name))
	if options.Image != "" {
		return options.Image, os.WriteFile(path, []byte(options.Image), 0o600)
	}
	known, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("no earlier step had --container-name=%.100s; add --container-image", name)
	}
	return string(known), nil
}

// listen opens the port for the step's tasks, and puts its address into the launch.
func listen(job *Job, launch *wire.StepLaunch) (net.Listener, error) {
	host := job.Addresses[job.Place]
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil { // Behind NAT the node's address is not its own.
		listener, err = net.Listen("tcp", ":0")
		if len(job.Nodes) == 1 {
			host = "localhost"
		}
	}
	if err != nil {
		return nil, fmt.Errorf("listen for the tasks: %w", err)
	}
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	launch.Address = net.JoinHostPort(host, port)
	launch.Env["SLURM_LAUNCH_NODE_IPADDR"] = job.Addresses[job.Place]
	launch.Env["SLURM_SRUN_COMM_HOST"] = job.Addresses[job.Place]
	launch.Env["SLURM_SRUN_COMM_PORT"] = port
	return listener, nil
}

// scriptReader gives the text of a shell script, and nothing for any other word of a command.
func scriptReader(dir string) func(string) string {
	return func(name string) string {
		name = resolve(dir, name)
		file, _, err := regular.Open(name)
		if err != nil {
			return ""
		}
		defer file.Close()
		text, _ := io.ReadAll(io.LimitReader(file, maxScriptBytes)) // what it has read will do
		first, _, _ := strings.Cut(string(text), "\n")
		if strings.HasSuffix(name, ".sh") || strings.HasPrefix(first, "#!") && strings.HasSuffix(strings.Split(first, " -")[0], "sh") {
			return string(text)
		}
		return ""
	}
}

// resolve takes a relative name to start at dir.
func resolve(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}
