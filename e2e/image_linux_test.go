package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"ringside/client"
	"ringside/internal/standin"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/internal/testenv/testregistry"
	"ringside/spec"
)

// imageCluster is two nodes that have Apptainer, and a registry that has an image.
type imageCluster struct {
	*testcluster.Cluster
	registry      *testregistry.Registry
	image, digest string
}

func appImage(version string) testregistry.Image {
	return testregistry.Image{
		Env:   []string{"PATH=/app:/bin", "PYTHONPATH=/app/lib", "IMAGE_OVER_WORKER=image", "SPEC_OVER_IMAGE=image"},
		Files: map[string]string{"/app/version": "#!/bin/sh\necho " + version + "\n"},
	}
}

// in is the cluster for a subtest.
func (c imageCluster) in(t *testing.T) imageCluster {
	c.Cluster = c.ForSubtest(t)
	return c
}

func (c imageCluster) submit(keys string, args ...any) spec.Run {
	c.T.Helper()
	return c.Submit("kind: command\nimage: " + c.image + "\n" + fmt.Sprintf(keys, args...))
}

func (c imageCluster) log(run spec.Run) string {
	return regexp.MustCompile(`(?m)^\[\d+\] `).ReplaceAllString(c.Log(run, client.LogQuery{}), "")
}

// containerProcesses lists the supervisors' descendants. Apptainer's own processes do not have the machine's variables.
func (c imageCluster) containerProcesses() (found []string) {
	mounts, _ := filepath.Glob("/proc/[0-9]*/mountinfo")
	for _, path := range mounts {
		if text, _ := os.ReadFile(path); strings.Contains(string(text), c.Home) {
			command, _ := os.ReadFile(filepath.Join(filepath.Dir(path), "cmdline"))
			found = append(found, string(command))
		}
	}
	return found
}

func yamlOf(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func TestRunsInAnImage(t *testing.T) {
	t.Parallel()
	env := append(testregistry.WorkerEnv(t), "IMAGE_OVER_WORKER=worker", "ONLY_WORKER=worker", "PYTHONPATH=/of/the/node")
	c := imageCluster{Cluster: testcluster.Start(t, testcluster.Options{WorkerEnv: env}), registry: testregistry.Start(t)}
	c.digest = c.registry.Push(t, "team/app:v1", appImage("one"))
	c.image = spec.ImageScheme + c.registry.Host + "/team/app:v1"
	for _, test := range []struct {
		name string
		run  func(*testing.T, imageCluster)
	}{
		{"two nodes stream a loss, keep their files and leave no process after a cancel", imageRunIsCancelled},
		{"variables arrive exactly, and only the mounts are visible", imageHasExactVariables},
		{"exit codes and signals are the command's", imageKeepsExitCodes},
		{"the spec's signal reaches the rank once", imageGetsTheSignal},
		{"memory is enforced", imageHasAMemoryLimit},
		{"ssh, exec and a terminal run inside", imageHasSSHAndExec},
		{"srun takes pyxis's options", imageOfAStep},
		{"a step pulls again what an earlier one could not", imageArrivesForALaterStep},
		{"a shell is inside, with job control, and a cancel hangs up on it", imageHasAShell},
		{"the probe works inside", imageHasTheProbe},
		{"a late node and a restart keep the digest after the tag has moved", imageOutlastsItsTag},
		{"a pull shows its progress and can be cancelled", imagePullIsShownAndCancelled},
		{"a wrong name, a wrong password and a missing source have their causes", imageFailuresHaveCauses},
		{"a full disk has its cause", imageFillsTheDisk},
		{"another account runs an image and a sif, and cannot read the cache", imageRunsAsAnotherAccount},
		{"a CUDA run gets the driver's files", imageHasTheDriver},
		{"a node without Apptainer is not offered the run", imageWaitsForApptainer},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, c.in(t)) })
	}
}

func imageRunIsCancelled(t *testing.T, c imageCluster) {
	run := c.submit(`nodes: 2
command: |
  trap 'echo heard SIGTERM; sleep 0.3; version > saved-$RANK; exit 0' TERM
  setsid sh -c 'trap "" TERM; exec sleep 1000' &
  echo "step 1 loss 2.5"
  echo '{"step": 1, "accuracy": 0.75}' >> $RINGSIDE_METRICS
  version > $RINGSIDE_ARTIFACTS/result-$RANK
  echo ready
  while :; do sleep 0.1; done
grace: 3s`)
	c.AwaitLog(run, "ready", 2)
	c.AwaitRun(run, "has its series", func(spec.Run) bool { return len(c.Series(run, "loss")) == 1 && len(c.Series(run, "accuracy")) == 1 })
	if len(c.containerProcesses()) == 0 {
		t.Fatal("found no process in a container")
	}
	c.MustRun("cancel", run.ID)
	run = c.Finish(run, spec.Cancelled)
	if left := c.containerProcesses(); len(left) > 0 {
		t.Errorf("left %q", left)
	}
	if heard := strings.Count(c.log(run), "heard SIGTERM"); heard != 2 {
		t.Errorf("two ranks heard SIGTERM %d times", heard)
	}
	for _, name := range []string{"result-0", "result-1", "workdir/saved-0", "workdir/saved-1"} {
		wantText(t, string(c.Artifact(run, name)), "one")
	}
	wantText(t, c.MustRun("show", run.ID), c.image, c.digest)
}

func imageHasExactVariables(t *testing.T, c imageCluster) {
	const awkward = "a,b='c' \"d\" $(echo e) `f` $HOME \\n\ng é"
	data := filepath.Dir(write(c.Machine, "da,ta/file", "the data"))
	env := map[string]string{"AWKWARD": awkward, "dotted.name": "kept", "SPEC_OVER_IMAGE": "spec", "LONG": strings.Repeat("x", 100_000)}
	run := c.Finish(c.submit(`hosts: [node-1]
env: %s
mounts: %s
wrapper: [env, WRAPPED=yes]
requires: [{dir: %q}]
command: |
  tr '\0\n' '\n~' < /proc/$$/environ | grep -E '^(AWKWARD|dotted|RANK|PATH|PYTHONPATH|WRAPPED)|_IMAGE|_WORKER|RINGSIDE_VAR|of-a-test' | tr '\n~' '|\n'
  echo "${#LONG} long"
  cat /data/file; touch /data/new
  touch $HOME/a /tmp/a /dev/shm/$RINGSIDE_RUN_ID-$$ && rm /dev/shm/$RINGSIDE_RUN_ID-$$ && cat $RINGSIDE_HOSTFILE
  echo "data folder:" $(ls %s) $(ls /node/node-1) end`,
		yamlOf(env), yamlOf([]string{data + ":/data:ro", c.Home + ":/node"}), data, c.WorkerDir("node-1")), spec.Succeeded)
	log := "|" + c.log(run)
	wantText(t, log, "|AWKWARD="+awkward+"|", "|dotted.name=kept|", "|SPEC_OVER_IMAGE=spec|", "|IMAGE_OVER_WORKER=image|", "|ONLY_WORKER=worker|",
		"|PATH=/app:/bin:/usr/local/sbin:", "/python:/app/lib|", "|WRAPPED=yes|", "|RANK=0|", "100000 long",
		"the data", "Read-only file system", "node-1 slots=1", "data folder: python shares python shares end")
	for _, hidden := range []string{testcluster.WorkerToken, "/of/the/node", "RINGSIDE_VARIABLES"} {
		if strings.Contains(log, hidden) {
			t.Errorf("the rank sees %s", hidden)
		}
	}
}

func imageKeepsExitCodes(t *testing.T, c imageCluster) {
	wantExit(t, c.Run("run", "--image", c.image, "--mount", c.Home+":/node:ro", "--", "test -d /node/server && exit 7"), 1, "exited with code 7")
	killed := c.Finish(c.submit("command: kill -KILL $$"), spec.Failed)
	wantCause(t, killed, spec.CauseKilled, 0, "SIGKILL")
	wantCause(t, c.Finish(c.submit("command: [python, train.py]"), spec.Failed), spec.CauseMissingPath, 0, "the image's PATH")
}

// Apptainer's starter would pass the signal on, and the program that mounts the image would end.
func imageGetsTheSignal(t *testing.T, c imageCluster) {
	run := c.submit(`signal: {name: HUP, before: 10m}
timeout: 1h
launch: leader
command: |
  trap 'echo heard HUP; saved=1' HUP
  echo ready
  until [ -n "$saved" ]; do sleep 0.1; done
  sleep 0.3; version`)
	c.AwaitLog(run, "ready", 1)
	c.MustRun("update", run.ID, "--timeout", "601s")
	c.AwaitRun(run, "ends", func(run spec.Run) bool { return run.State.Ended() })
	if log := c.log(run); !strings.HasSuffix(log, "ready\nheard HUP\none\n") {
		t.Errorf("the rank printed %q", log)
	}
}

func imageHasAMemoryLimit(t *testing.T, c imageCluster) {
	run := c.Finish(c.submit("memory: 128M\ncommand: dd if=/dev/zero bs=256M count=1 | sleep 1000"), spec.Failed)
	wantText(t, run.Reason, spec.CauseHostOOM)
}

func imageHasSSHAndExec(t *testing.T, c imageCluster) {
	run := c.submit(`hosts: [node-1, node-2]
launch: leader
command: echo mpirun may hold $OMPI_MCA_plm_rsh_num_concurrent; ssh node-2 'echo $(version) on $RINGSIDE_NODE'; sleep 1000`)
	c.AwaitLog(run, "one on node-2", 1)
	c.AwaitState(run, spec.Running)
	wantText(t, c.log(run), "mpirun may hold 2\n")
	wantText(t, c.MustRun("exec", run.ID, "--", "version"), "one")

	terminal := c.StartInTerminal(t, "exec", run.ID, "-it", "--", `trap 'sleep 0.3; echo interrupted in $(version); exit 7' INT; echo waiting; sleep 1000`)
	terminal.Expect("waiting")
	terminal.Type("\x03")
	terminal.Expect("interrupted in one")
	terminal.WantExit(7)

	c.MustRun("cancel", run.ID)
	c.Finish(run, spec.Cancelled)
}

func imageArrivesForALaterStep(t *testing.T, c imageCluster) {
	j := submitJob(t, c.Cluster, "slurm: {}", "until srun --container-image="+c.registry.Host+"#team/late:v1 version; do echo not yet; done")
	c.AwaitLog(j.Run, "not yet", 1)
	c.registry.Push(t, "team/late:v1", appImage("it-arrived"))
	wantText(t, j.finish(spec.Succeeded).output(), "it-arrived")
}

func imageHasAShell(t *testing.T, c imageCluster) {
	p := c.StartInTerminal(t, "shell", "--image", c.image, "--set", "grace=1h")
	run := shellRun(p)
	p.Type("echo $(version) $TERM $(stty size); sh -c 'echo sle\"\"eping; exec sleep 1000'\r")
	p.Expect(`one vt100 30 100\r\nsleeping`)
	p.Type("\x1a")
	p.Expect("Stopped")
	p.Type("kill -KILL %1; echo sti''ll here\r")
	p.Expect("still here")
	beside := c.StartInTerminal(t, "exec", run.ID, "-it")
	beside.Type("sh -c 'echo pid $$.; exec sleep 1000'\r")
	pid := beside.Expect(`pid (\d+)\.`)[1]
	beside.Kill()
	awaitGone(t, pid)
	c.MustRun("cancel", run.ID)
	p.WantExit(255)
	c.Finish(run, spec.Cancelled)
	wantExit(t, c.Run("shell", "--image", c.image, "--", "version; exit 6"), 6, "one\n", "succeeded")
}

func imageHasTheProbe(t *testing.T, c imageCluster) {
	write(c.Machine, "code/train.py", steeredTraining)
	steering := filepath.Dir(write(c.Machine, "steering/nothing", ""))
	run := c.submit("nodes: 2\nworkdir: code\non_nonfinite: fail\nmounts: %s\ncommand: [%s, train.py, /steering]",
		yamlOf(append(testregistry.PythonMounts(t), steering+":/steering")), testPython(t))
	c.AwaitLog(run, "step 2 loss", 1)
	stacks := decode[spec.Stacks](t, c.MustRun("stacks", "--json", run.ID))
	if len(stacks.Missing) > 0 || !strings.Contains(yamlOf(stacks), "train.py") {
		t.Errorf("got %+v, want both ranks in train.py", stacks)
	}
	write(c.Machine, "steering/nan", "")
	wantCause(t, c.Finish(run, spec.Failed), spec.CauseNonfiniteGradient, 1)
}

func imageOutlastsItsTag(t *testing.T, c imageCluster) {
	first := c.registry.Push(t, "team/app:moving", appImage("one"))
	c.image = spec.ImageScheme + c.registry.Host + "/team/app:moving"
	wait, open := latch(c.Machine, "latches/moved")
	latches := filepath.Dir(write(c.Machine, "latches/nothing", ""))
	c.Workers["node-2"].Signal(syscall.SIGSTOP)
	defer c.Workers["node-2"].Signal(syscall.SIGCONT)
	run := c.submit(`hosts: [node-1, node-2]
max_restarts: 1
mounts: [%q]
command: echo "attempt $RINGSIDE_ATTEMPT has $(version)"; %s; [ $RINGSIDE_ATTEMPT = 2 ]`, latches, wait)
	c.AwaitRun(run, "has node-1's digest", func(run spec.Run) bool { return len(run.Images) == 1 && run.Images[0].Digest != "" })
	moved := c.registry.Push(t, "team/app:moving", appImage("two"))
	c.Workers["node-2"].Signal(syscall.SIGCONT)
	c.AwaitLog(run, "attempt 1 has one", 2)
	open()
	run = c.Finish(run, spec.Succeeded)
	if log := c.log(run); strings.Count(log, "attempt 2 has one") != 2 || run.Images[0].Digest != first {
		t.Errorf("the run has %+v, and printed:\n%s", run.Images, log)
	}
	next := c.Finish(c.submit("command: [version]"), spec.Succeeded)
	if log := c.log(next); log != "two\n" || next.Images[0].Digest != moved {
		t.Errorf("a new run has %+v, and printed %q", next.Images, log)
	}
}

func imagePullIsShownAndCancelled(t *testing.T, c imageCluster) {
	image := appImage("slow")
	image.Files["/slow"] = rand.Text()
	c.registry.Push(t, "team/slow:v1", image)
	// The registry is reached through a proxy, which holds back the last layer.
	layerAsked := make(chan *http.Request, 100)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: c.registry.Host})
	proxy.ModifyResponse = func(response *http.Response) error {
		if strings.Contains(response.Request.URL.Path, "/blobs/") && response.ContentLength > 100_000 {
			layerAsked <- response.Request
			<-response.Request.Context().Done()
		}
		return nil
	}
	server := httptest.NewServer(proxy)
	defer server.Close()
	defer server.CloseClientConnections()

	following := c.Start("run", "--set", "hosts=[node-1]", "--image", spec.ImageScheme+server.Listener.Addr().String()+"/team/slow:v1", "--", "version")
	id := following.Await(`run (\d+) is starting: .*node-1 is downloading docker://\S+ \d+ B of \d`)[1]
	wantText(t, c.MustRun("show", id), "node-1 is downloading")
	c.MustRun("cancel", id)
	c.Finish(spec.Run{ID: id}, spec.Cancelled)
	<-(<-layerAsked).Context().Done()
	if left, _ := filepath.Glob(filepath.Join(c.WorkerDir("node-1"), "images/partial/*")); len(left) > 0 {
		t.Errorf("the pull left %v", left)
	}
}

func imageFailuresHaveCauses(t *testing.T, c imageCluster) {
	wantCause(t, c.Finish(c.submit("mounts: [/no/such/folder]\ncommand: [version]"), spec.Failed), spec.CauseMissingPath, -1, "cannot mount /no/such/folder")
	c.image += "-misspelt"
	wantCause(t, c.Finish(c.submit("nodes: 2\ncommand: [version]"), spec.Failed), spec.CauseImageNotFound, -1, c.image)

	private := testregistry.StartPrivate(t)
	private.Push(t, "team/private:v1", appImage("private"))
	c.image = spec.ImageScheme + private.Host + "/team/private:v1"
	for name, password := range map[string]string{"WRONG": "a-wrong-password", "RIGHT": testregistry.Password} {
		testcluster.Must(c.Client.SetSecret(c.Context(), name, testregistry.User+":"+password))(t)
	}
	wantCause(t, c.Finish(c.submit("image_login: WRONG\ncommand: [version]"), spec.Failed), spec.CauseImageDenied, -1, "refused the login")
	run := c.Finish(c.submit("image_login: RIGHT\ncommand: version; echo login=$RIGHT."), spec.Succeeded)
	wantText(t, c.log(run), "private\nlogin=.")
	wantNoFileWith(t, c.Home, testregistry.Password)

	private.Stop()
	run = c.Finish(c.submit("max_restarts: 1\ncommand: [version]"), spec.Failed)
	wantCause(t, run, spec.CauseRegistryUnreachable, -1, "connection refused")
	for _, node := range testcluster.Must(c.Client.Nodes(c.Context()))(t).Nodes {
		if shown := c.MustRun("nodes", node.Name); node.State != spec.NodeReady || strings.Contains(shown, spec.CauseRegistryUnreachable) {
			t.Errorf("%s is blamed:\n%s", node.Name, shown)
		}
	}
}

// startInOwnMounts starts a worker in a mount namespace of its own, after a script. It is stopped when the subtest ends.
func (c imageCluster) startInOwnMounts(t *testing.T, name, script string, env []string, args ...string) {
	unshare := testenv.NeedTool(t, "unshare")
	if exec.Command(unshare, "--mount", "true").Run() != nil {
		testenv.Missing(t, "the right to make a mount namespace")
	}
	c.WorkerPrefix = []string{unshare, "--mount", "sh", "-ec", script + `; exec "$@"`, "sh"}
	c.StartWorkerWith(name, env, args...)
}

func imageFillsTheDisk(t *testing.T, c imageCluster) {
	const diskBytes = 70 << 20
	// The worker looks at its disk only while that is empty, since it would drain its node for one so full.
	c.startInOwnMounts(t, "small", fmt.Sprintf("mkdir %s; mount -t tmpfs -o size=%d tmpfs %[1]s", c.WorkerDir("small"), diskBytes), nil, "--health-interval", "1h")
	filler := fmt.Sprintf("/proc/%d/root%s/filler", c.Workers["small"].PID(), c.WorkerDir("small"))
	// First there is no room to unpack the image, and then none to download it.
	for _, free := range []int{2500 << 10, 900 << 10} {
		if err := os.WriteFile(filler, make([]byte, diskBytes-free), 0o600); err != nil {
			t.Fatal(err)
		}
		wantCause(t, c.Finish(c.submit("hosts: [small]\ncommand: [version]"), spec.Failed), spec.CauseDiskFull, -1, "no room for "+c.image)
		c.Finish(c.Submit("kind: command\nhosts: [small]\ncommand: [echo]"), spec.Succeeded)
	}
}

func imageRunsAsAnotherAccount(t *testing.T, c imageCluster) {
	if err := os.Chmod(filepath.Dir(c.Home), 0o711); err != nil {
		t.Fatal(err)
	}
	// Apptainer's own folder may be one that only root can reach.
	reachable := filepath.Join(c.Home, "apptainer")
	c.startInOwnMounts(t, "accounts", fmt.Sprintf("mkdir %s; mount --bind %s %[1]s", reachable, testregistry.ApptainerDir(t)),
		[]string{"PATH=/usr/bin:/bin:" + reachable + "/bin"}, "--run-as", "nobody")
	runAsNobody := func() {
		run := c.Finish(c.submit("hosts: [accounts]\ncommand: version && touch $HOME/a && id -u > $RINGSIDE_ARTIFACTS/uid"), spec.Succeeded)
		wantText(t, string(c.Artifact(run, "uid")), "65534")
	}
	runAsNobody()

	cached := testcluster.Must(filepath.Glob(filepath.Join(c.WorkerDir("accounts"), "images/*/image.sif")))(t)
	c.image = cached[0]
	wantCause(t, c.Finish(c.submit("hosts: [accounts]\ncommand: [version]"), spec.Failed), spec.CauseImageNotFound, -1, "permission denied")
	c.image = write(c.Machine, "app.sif", readFile(t, cached[0]))
	runAsNobody()
}

// The GPUs and the driver are stand-ins. Apptainer's --nv is real, and finds the driver through ldconfig and PATH.
func imageHasTheDriver(t *testing.T, c imageCluster) {
	library := write(c.Machine, "driver/libcuda.so.1", readFile(t, "/bin/sh")) // it has to be an ELF file
	write(c.Machine, "driver/nvidia-smi", "#!/bin/sh\necho the driver answers\n")
	write(c.Machine, "driver/ldconfig.real", "#!/bin/sh\necho 'libcuda.so.1 (libc6) => "+library+"'\n")
	path := fmt.Sprintf("PATH=%s:%s:%s/bin", filepath.Dir(library), os.Getenv("PATH"), testregistry.ApptainerDir(t))
	c.StartWorkerWith("gpus", append(standin.Build(t).Env(2), path))
	run := c.Finish(c.submit(`hosts: [gpus]
device: cuda
env: {LD_LIBRARY_PATH: /mine}
command: nvidia-smi && ls ${LD_LIBRARY_PATH#/mine:} && echo "sees $CUDA_VISIBLE_DEVICES."`), spec.Succeeded)
	wantText(t, c.log(run), "the driver answers", "libcuda.so.1")
	if log := c.log(run); strings.Contains(log, "sees .") {
		t.Errorf("the rank is told of no GPU:\n%s", log)
	}
}

func imageWaitsForApptainer(t *testing.T, c imageCluster) {
	broken := filepath.Dir(write(c.Machine, "broken/apptainer", "#!/bin/sh\n[ $1 = --version ] && echo 1.4.0 && exit\necho no user namespaces >&2; exit 1\n"))
	c.StartWorkerWith("bare", []string{"PATH=" + broken}, "--label", "apptainer=1.4.0")
	run := c.submit("hosts: [bare]\ncommand: [version]")
	c.AwaitRun(run, "says why it waits", func(run spec.Run) bool { return strings.Contains(run.Reason, "for want of Apptainer") })
	c.MustRun("cancel", run.ID)

	for path, want := range map[string]string{"/nowhere": "install the package apptainer", broken: "no user namespaces"} {
		c.Env = append(slices.Clone(c.Env), "PATH="+path)
		wantText(t, c.Run("doctor").Stdout, want)
	}
}

func imageOfAStep(t *testing.T, c imageCluster) {
	j := submitJob(t, c.Cluster, "nodes: 2\nslurm: {}", `
mkdir data; echo mounted > data/file
export IMAGE_OVER_WORKER=script SPEC_OVER_IMAGE=kept MINE=mine
srun -l --container-image=`+c.registry.Host+`#team/app:v1 --container-name=app --container-mounts=./data:/data:ro --container-workdir=/data --container-env=SPEC_OVER_IMAGE \
	sh -c 'echo $(version) $(cat file) $IMAGE_OVER_WORKER $SPEC_OVER_IMAGE $MINE $SLURM_PROCID $(scontrol show hostnames inside)' | sort
echo piped | srun -N1 -n1 --container-name=app sh -c 'cat; exit 5' 2> /dev/null; echo $?
srun -N1 -n1 --container-image=`+c.registry.Host+`#team/missing:v1 true 2> errors; echo $?
`).finish(spec.Succeeded)
	wantSame(t, "the output", j.output(), "0: one mounted image kept mine 0 inside\n1: one mounted image kept mine 1 inside\npiped\n5\n1\n")
	wantText(t, j.file("errors"), "team/missing")
}
