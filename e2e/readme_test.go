package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// newcomer types scripts at the top of the checkout, with an empty home but Go's caches.
func newcomer(t *testing.T) (*testcluster.Machine, func(script string) *testcluster.Process) {
	m := testcluster.NewMachine(t)
	caches := strings.Split(string(testcluster.Must(exec.Command("go", "env", "GOCACHE", "GOMODCACHE").Output())(t)), "\n")
	m.Env = append(m.Env, "GOCACHE="+caches[0], "GOMODCACHE="+caches[1], "GOPATH=", "GOBIN=", "CUDA_HOME="+os.Getenv("RINGSIDE_TEST_CUDA"),
		"PATH="+m.Home+"/go/bin:"+m.Home+"/bin:"+os.Getenv("PATH"))
	return m, func(script string) *testcluster.Process {
		cmd := exec.Command("bash", "-ec", script)
		cmd.Dir, cmd.Env = testenv.Root(), m.Env
		return testcluster.StartProcess(t, cmd)
	}
}

func needFull(t *testing.T) {
	if !testenv.Full() {
		t.Skip("this takes a minute; RINGSIDE_TEST_FULL=1 runs it, as .ci/run does")
	}
}

func TestTheREADMEsDemoRunsToItsEnd(t *testing.T) {
	needFull(t)
	testcluster.InOwnNetwork(t, func(*testcluster.Network) {
		_, enter := newcomer(t)
		demo, _, _ := strings.Cut(shellBlocks(t, "README.md", "# Ringside")[0], "\n") // a later line runs these tests
		up := enter(demo)
		for _, step := range []string{"Open http://127.0.0.1:7464/", "run 1 succeeded", "run 2 succeeded"} {
			up.Await(step)
		}
	})
}

// showTheREADMEsHang types the command of the README's first screen, and waits for the output that is shown below it.
func showTheREADMEsHang(t *testing.T, c *testcluster.Cluster) spec.Run {
	t.Helper()
	screen := regexp.MustCompile("(?s)```console\n\\$ ringside (.*?)\n\\.\\.\\.\n(.+?)\n```").FindStringSubmatch(source(t, "README.md"))
	if screen == nil {
		t.Fatal("the README shows no command with its output")
	}
	cmd := c.Command(strings.Fields(screen[1])...)
	cmd.Dir = testenv.Root()
	typed := testcluster.StartProcess(t, cmd)
	varies := regexp.MustCompile(`^run \d+|loss [\d.]+|for \d+ s`)
	for line := range strings.SplitSeq(screen[2], "\n") {
		parts := varies.Split(line, -1)
		for i, part := range parts {
			parts[i] = regexp.QuoteMeta(part)
		}
		typed.Await("(?m)^" + strings.Join(parts, ".+") + "$")
	}

	run := decode[spec.Run](t, c.MustRun("show", "1", "--json"))
	drill := decode[spec.Spec](t, c.MustRun("inspect", "spec", example("ddp/hang.yaml"), "--json"))
	if !reflect.DeepEqual(drill.Command, run.Spec.Command) || drill.Ranks() != run.Spec.Ranks() {
		t.Errorf("hang.yaml runs %v on %d ranks, want the README's %v on %d", drill.Command, drill.Ranks(), run.Spec.Command, run.Spec.Ranks())
	}
	return run
}

func TestTheREADMEsFirstCommandsWork(t *testing.T) {
	c := testcluster.Start(t, testcluster.Options{})
	wantText(t, shell(c, shellBlocks(t, "README.md", "## Try it")[0]), "0 OK", "rank 1 is on node-2")
}

// The nodes are namespaces with no GPU, and node-1 is the server's machine, which knows its own name as loopback.
func TestTheREADMEsClusterGetsItsVerdict(t *testing.T) {
	needFull(t)
	testenv.NeedDir(t, "RINGSIDE_TEST_CUDA", "CUDA's headers")
	testcluster.InOwnNetwork(t, func(n *testcluster.Network) {
		m, enter := newcomer(t)
		for i := 1; i <= 8; i++ {
			node, network, head := fmt.Sprint("node-", i), "", "127.0.1.1"
			if i > 1 {
				network, head = strings.Join(n.Host(node).Enter(), " "), testcluster.BridgeAddress
			}
			write(m, node+"/login", fmt.Sprintf(`cd ~/%s && HOME=$PWD exec %s unshare --uts sh -c "hostname %[1]s; ${1/head/%[3]s}"`, node, network, head))
		}
		write(m, "bin/ssh", "#!/bin/sh\nnode=$1; shift; exec bash ~/$node/login \"$*\"")
		write(m, "bin/scp", "#!/bin/sh\nexec cp \"$1\" \"$2\" ~/${3%:*}/${3#*:}")

		blocks := shellBlocks(t, "README.md", "## On GPU nodes")
		server := enter(blocks[0])
		server.Await("ringside worker --server http://")
		wantPassed(t, enter(blocks[1]))
		testenv.Eventually(t, "all eight have joined", func() bool {
			nodes := decode[spec.NodeList](t, m.MustRun("nodes", "--json")).Nodes
			return len(slices.DeleteFunc(nodes, func(node spec.Node) bool { return !node.Connected })) == 8
		})
		diagnose, needGPUs, _ := strings.Cut(blocks[2], "\n")
		wantPassed(t, enter(diagnose))
		wantText(t, m.MustRun("show", "1"), "found no fault in 8 cpu ranks on 8 nodes")
		wantPassed(t, enter(`ringside() { command ringside "$1" --help "${@:2}" >/dev/null; }; `+needGPUs)) // an unknown flag fails first
	})
}
