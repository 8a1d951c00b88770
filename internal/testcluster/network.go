package testcluster

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"ringside/internal/testenv"
)

const isolatedVariable = "TEST_IN_OWN_NETWORK"

// BridgeAddress is where hosts reach the test, and a server that listens there.
const BridgeAddress = "10.77.0.1"

// Network is a bridge in a network namespace that holds nothing else.
type Network struct {
	t     testing.TB
	hosts map[string]*Host
}

// Host is a namespace of its own on the bridge.
type Host struct {
	Address string
	// Port is its link's end on the bridge. Its own end is eth0.
	Port string
	t    testing.TB
	pid  int
}

// InOwnNetwork runs a top-level test's body in a copy of the test program that has a network to itself.
func InOwnNetwork(t *testing.T, body func(*Network)) {
	t.Helper()
	if os.Getenv(isolatedVariable) != "" {
		n := &Network{t: t, hosts: map[string]*Host{}}
		n.Run("ip link set lo up; ip link add br0 type bridge; ip addr add " + BridgeAddress + "/24 dev br0; ip link set br0 up")
		body(n)
		return
	}
	Program(t) // while modules can still be fetched
	testenv.NeedTool(t, "ip")
	args := []string{"--net"}
	if os.Geteuid() != 0 {
		args = append(args, "--map-root-user")
	}
	if exec.Command("unshare", append(args, "ip", "link", "add", "type", "veth")...).Run() != nil {
		testenv.Missing(t, "the right to make network namespaces")
	}
	cmd := exec.Command("unshare", append(args, os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v", "-test.short="+strconv.FormatBool(testing.Short()))...)
	cmd.Env = append(os.Environ(), isolatedVariable+"=1", "NO_PROXY=*", "no_proxy=*")
	output, err := cmd.CombinedOutput()
	t.Log(string(output))
	if err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Fail()
	}
}

// Run runs a shell script beside the bridge.
func (n *Network) Run(script string) { mustRun(n.t, "sh", "-ec", script) }

// Run runs a shell script on the host.
func (h *Host) Run(script string) { mustRun(h.t, append(h.Enter(), "sh", "-ec", script)...) }

// Enter is the words that run a command on the host.
func (h *Host) Enter() []string { return []string{"nsenter", "--net", "--target", strconv.Itoa(h.pid)} }

func mustRun(t testing.TB, args ...string) {
	t.Helper()
	if output, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", args, err, output)
	}
}

// Host is that of a name, which is made on first use.
func (n *Network) Host(name string) *Host {
	if n.hosts[name] == nil {
		holder := StartProcess(n.t, exec.Command("unshare", "--net", "sh", "-c", "echo ready; exec sleep infinity"))
		holder.Await("ready")
		number := len(n.hosts) + 2
		h := &Host{Address: fmt.Sprint("10.77.0.", number), Port: fmt.Sprint("port", number), t: n.t, pid: holder.PID()}
		n.Run(fmt.Sprintf("ip link add %s type veth peer name eth0 netns %d; ip link set %[1]s master br0 up", h.Port, h.pid))
		h.Run("ip link set lo up; ip addr add " + h.Address + "/24 dev eth0; ip link set eth0 up")
		n.hosts[name] = h
	}
	return n.hosts[name]
}
