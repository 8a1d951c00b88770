package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/spec"
)

type composeService struct {
	Command     []string
	Environment map[string]string
	Healthcheck struct{ Test []string }
}

func TestComposeNeedsItsSecretsAndItsCommandsMakeACluster(t *testing.T) {
	m := testcluster.NewMachine(t)
	config := func(env ...string) (string, error) {
		cmd := exec.Command(testenv.NeedTool(t, "docker-compose"), "--env-file", os.DevNull, "--profile", "gpu", "config", "--format", "json")
		cmd.Dir = testenv.Root()
		cmd.Env = append(slices.Clone(m.Env), env...)
		output, err := cmd.Output()
		return string(output), err
	}
	secrets := []string{"POSTGRES_PASSWORD=a/password", "RINGSIDE_ADMIN_TOKEN=" + testcluster.AdminToken, "RINGSIDE_WORKER_TOKEN=" + testcluster.WorkerToken}
	for i := range secrets {
		if _, err := config(slices.Delete(slices.Clone(secrets), i, i+1)...); err == nil {
			t.Errorf("it has a default for %s", secrets[i])
		}
	}
	services := decode[struct{ Services map[string]composeService }](t, testcluster.Must(config(secrets...))(t)).Services

	// Only the containers' names, port and volumes are replaced.
	database := testdb.Postgres(t)
	url := "unknown"
	local := func(name string, words ...string) []string {
		r := strings.NewReplacer("postgres://ringside@postgres/ringside", database, "0.0.0.0:7464", "127.0.0.1:0",
			"http://server:7464", url, "http://127.0.0.1:7464", url, "/data", filepath.Join(m.Home, name))
		for i := range words {
			words[i] = r.Replace(words[i])
		}
		return words
	}
	start := func(name string) *testcluster.Process {
		cmd := m.Command(local(name, services[name].Command...)...)
		for variable, value := range services[name].Environment {
			cmd.Env = append(cmd.Env, local(name, variable+"="+value)...)
		}
		return testcluster.StartProcess(t, cmd)
	}
	url = start("server").Await(`listening at (\S+)\n`)[1]
	if check := local("server", services["server"].Healthcheck.Test[1:]...); exec.Command(check[0], check[1:]...).Run() != nil {
		t.Errorf("the health check %v fails", check)
	}
	for _, name := range []string{"node-1", "node-2", "gpu-1"} {
		start(name).Await("joined the cluster")
	}
	m.Env = append(m.Env, "RINGSIDE_SERVER="+url, "RINGSIDE_TOKEN="+testcluster.AdminToken)
	wantText(t, m.MustRun("bench", "all_reduce", "-e", "1K", "--nodes", "3"), "0 OK")
}

func TestTheUnitsAndTheDaemonSetStartCommandsThatExist(t *testing.T) {
	m := testcluster.NewMachine(t)
	var daemonSet struct {
		Spec struct {
			Template struct {
				Spec struct{ Containers []struct{ Args []string } }
			}
		}
	}
	if err := yaml.Unmarshal([]byte(source(t, "deploy/daemonset.yaml")), &daemonSet); err != nil {
		t.Fatal(err)
	}
	commands := [][]string{daemonSet.Spec.Template.Spec.Containers[0].Args}
	for _, unit := range []string{"server", "worker"} {
		line := regexp.MustCompile(`(?m)^ExecStart=\S+/ringside (.*) \$RINGSIDE_FLAGS$`).FindStringSubmatch(source(t, "deploy/ringside-"+unit+".service"))
		commands = append(commands, strings.Fields(line[1]))
	}
	for _, args := range commands {
		wantText(t, m.MustRun(append(args, "--help")...), "ringside "+args[0]+" [flags]") // an unknown flag fails first
	}
	wantText(t, source(t, "deploy/ringside-worker.service"), "\nKillMode=process\n")
}

func TestTheBatchScriptLendsASlurmAllocation(t *testing.T) {
	testenv.NeedTool(t, "slurmctld")
	if os.Geteuid() != 0 {
		testenv.Missing(t, "root, for Slurm's daemons")
	}
	testcluster.InOwnNetwork(t, func(*testcluster.Network) {
		c := testcluster.Start(t, testcluster.Options{Workers: -1})
		env := append(slices.Clone(c.Env), "SLURM_CONF="+c.Home+"/slurm.conf", "TMPDIR="+c.Home,
			"RINGSIDE_TOKEN="+testcluster.WorkerToken, "PATH="+filepath.Dir(c.Program)+":"+os.Getenv("PATH"))
		start := func(args ...string) *testcluster.Process {
			cmd := exec.Command(args[0], args[1:]...)
			cmd.Env = env
			cmd.Dir = c.Home
			return testcluster.StartProcess(t, cmd)
		}
		start("python3", "-B", filepath.Join(testenv.Root(), "benchmarks/slurm.py"), c.Home).Await("Slurm is ready")
		job := start("sbatch", "--nodes=2", filepath.Join(testenv.Root(), "deploy/slurm-workers.sbatch"), "--label", "pool=borrowed").Await(`job (\d+)\n`)[1]
		wantText(t, c.MustRun("run", "--nodes", "2", "--set", "selector.pool=borrowed", "--", `echo on $RINGSIDE_NODE job "'$SLURM_JOB_ID'"`), "on n1 job ''", "on n2 job ''")
		start("scancel", job).Wait()
		c.AwaitNode("n2", "has left", func(node spec.Node) bool { return !node.Connected })
		// Slurm's step daemons would wait for ever to report to a controller that had gone.
		testenv.Eventually(t, "the job has ended", func() bool {
			queue := start("squeue", "--noheader")
			return queue.Wait() == 0 && queue.Stdout.String() == ""
		})
	})
}
