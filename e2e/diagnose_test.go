package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// wantDiagnosis runs ringside diagnose. want is its suspects, as fmt prints them.
func wantDiagnosis(t *testing.T, c *testcluster.Cluster, want, reason string, args ...string) spec.Run {
	t.Helper()
	result := c.Run(append([]string{"diagnose", "--json"}, args...)...)
	run := decode[spec.Run](t, result.Stdout)
	if run.Suspects == nil || fmt.Sprint(*run.Suspects) != want || (result.Code == 0) != (reason == "") || !strings.Contains(run.Reason, reason) {
		t.Fatalf("want %s and %q, got %v and exit code %d:\n%s", want, reason, run.Suspects, result.Code, result.Stderr)
	}
	t.Logf("%s after %d rounds and %v: %s", run.State, run.Diagnosis.Rounds, run.EndedAt.Sub(*run.StartedAt), run.Reason)
	return run
}

// dropTraffic discards what a host gets from the addresses, and returns the cure.
func dropTraffic(h *testcluster.Host, addresses string) func() {
	h.Run("nft 'add table ip cut; add chain ip cut in { type filter hook input priority 0; }; add rule ip cut in ip saddr " + addresses + " drop'")
	return func() { h.Run("nft delete table ip cut") }
}

const allHosts = "10.77.0.2-10.77.0.254"

func TestDiagnoseNamesTheBadNodeOrLink(t *testing.T) {
	testenv.NeedTool(t, "tc")
	testenv.NeedTool(t, "nft")
	testcluster.InOwnNetwork(t, func(n *testcluster.Network) {
		c := testcluster.Start(t, testcluster.Options{Network: n, Workers: 6})
		repeats, hurry := 1, []string{"--set", "diagnose.timeout=2s"}
		if testenv.Full() {
			repeats, hurry = 10, nil
		}
		for range repeats {
			wantDiagnosis(t, c, "{[] []}", "")
		}
		wantDiagnosis(t, c, "{[node-5] []}", "node-5 is wrong", "--set", "diagnose.inject_wrong=4")

		for i := range 6 {
			n.Host(fmt.Sprint("node-", i+1)).Run("tc qdisc add dev eth0 root tbf rate 400mbit burst 128kb latency 50ms")
		}
		n.Host("node-3").Run("tc qdisc change dev eth0 root tbf rate 200mbit burst 128kb latency 50ms")
		wantDiagnosis(t, c, "{[node-3] []}", "node-3 is slow")
		n.Host("node-3").Run("tc qdisc change dev eth0 root tbf rate 400mbit burst 128kb latency 50ms")

		mend := dropTraffic(n.Host("node-2"), n.Host("node-6").Address)
		run := wantDiagnosis(t, c, "{[] [[node-2 node-6]]}", "is dead", append(hurry, "--thorough", "--drain")...)
		mend()
		if len(run.Diagnosis.Pairs) != 15 {
			t.Errorf("the matrix is %v", run.Diagnosis.Pairs)
		}

		dropTraffic(n.Host("node-1"), allHosts) // that of rank 0, which leads
		wantDiagnosis(t, c, "{[node-1] []}", "node-1 is dead", append(hurry, "--drain")...)
		nodes := testcluster.Must(c.Client.Nodes(c.Context()))(t).Nodes
		if len(nodes) != 6 {
			t.Errorf("got %d nodes, want 6", len(nodes))
		}
		for _, node := range nodes {
			if (node.State == spec.NodeDrained) != (node.Name == "node-1") {
				t.Errorf("%s is %s", node.Name, node.State)
			}
		}
	})
}

func TestPreflightReplacesABadNodeBeforeAnyRankStarts(t *testing.T) {
	testenv.NeedTool(t, "nft")
	testcluster.InOwnNetwork(t, func(n *testcluster.Network) {
		c := testcluster.Start(t, testcluster.Options{Network: n, Workers: 4, Slots: 2})
		const job = "{kind: command, nodes: 3, ranks_per_node: 2, preflight: true, diagnose: {timeout: 2s}, command: 'echo ran on $RINGSIDE_NODE'}"
		sound := c.Finish(c.Submit(job), spec.Succeeded)
		bad := sound.Ranks[2].Node
		dropTraffic(n.Host(bad), allHosts)
		run := c.Finish(c.Submit(job), spec.Succeeded)
		log := c.Log(run, client.LogQuery{})
		if sound.Attempt != 1 || run.Attempt != 2 || !slices.Equal(run.Suspects.Nodes, []string{bad}) || strings.Contains(log, bad) || strings.Count(log, "ran on") != 6 {
			t.Errorf("got %+v, with the log:\n%s", run, log)
		}
		wantText(t, c.AwaitNode(bad, "is drained", func(node spec.Node) bool { return node.State == spec.NodeDrained }).Reason, "found it dead")
	})
}

func TestDiagnoseAndPreflightRunOnStandInGPUs(t *testing.T) {
	c := gpuCluster(t)
	small := []string{"--set", "diagnose.bytes=64K", "--set", "diagnose.matrix=33", "--set", "diagnose.memory=1M"}
	run := decode[spec.Run](t, c.Run(append([]string{"diagnose", "--json", "--set", "diagnose.inject_wrong=3"}, small...)...).Stdout)
	if run.Device != spec.DeviceCUDA || len(run.Ranks) != 4 || run.Diagnosis == nil || run.Diagnosis.Nodes[1].Verdict != spec.VerdictWrong || run.Diagnosis.Pairs[0].BusBW == 0 {
		t.Errorf("got %+v", run)
	}
	c.Finish(c.Submit("{kind: command, preflight: true, diagnose: {bytes: 64K, matrix: 32, memory: 1M}, command: ['true']}"), spec.Succeeded)
}

func TestDiagnoseSaysWhichNodesItLeavesOut(t *testing.T) {
	c := testcluster.Start(t, testcluster.Options{Workers: 4})
	c.MustRun("drain", "node-3", "--reason", "new fan")
	c.Workers["node-4"].Kill()
	c.AwaitNode("node-4", "is away", func(node spec.Node) bool { return !node.Connected })
	wantExit(t, c.Run("diagnose", "--detach"), 0, "leaves out 2 nodes", "node-3 is drained: new fan", "node-4 offers no slot: not connected")
	if hosts := testcluster.Must(c.Client.Run(c.Context(), "1"))(t).Spec.Hosts; !slices.Equal(hosts, []string{"node-1", "node-2"}) {
		t.Errorf("it took %v", hosts)
	}
}

func TestIdleNodesAreDiagnosedOnATimerAndOnlyAdminsDrain(t *testing.T) {
	c := testcluster.Start(t, testcluster.Options{ServerArgs: []string{"--diagnose-every", "2s"}})
	member := c.ClientFor(testcluster.Must(c.Client.CreateToken(c.Context(), spec.Identity{Name: "m", Role: spec.RoleMember}))(t).Token)
	doc := testcluster.Must(spec.Parse([]byte("{kind: diagnose, diagnose: {drain: true}}")))(t)
	if _, err := member.Submit(c.Context(), doc.Spec); client.Status(err) != http.StatusForbidden {
		t.Errorf("a member's drain gave %v", err)
	}
	testenv.Eventually(t, "the timer's diagnosis passes", func() bool {
		return slices.ContainsFunc(testcluster.Must(c.Client.NodeHistory(c.Context(), "node-2"))(t).Runs, func(a spec.NodeAttempt) bool {
			return a.Name == "idle nodes" && a.Outcome == spec.Succeeded
		})
	})
}

func TestTheRankThatOthersWaitForIsNamed(t *testing.T) {
	t.Parallel() // it mostly waits
	c := testcluster.Start(t, testcluster.Options{})
	const job = "{kind: train, nodes: 2, ranks_per_node: 2, %s train: {model: repeated_mlp, steps: 41, inject: {step: 1, rank: 2, fault: hang}}}"
	for limit, code := range map[string]string{"comm: {timeout: 3s},": spec.CauseCollectiveTimeout, "stall_timeout: 3s,": spec.CauseStalled} {
		wantCause(t, c.Finish(c.Submit(job, limit), spec.Failed), code, 2, "rank 2 stopped after collective")
	}
}
