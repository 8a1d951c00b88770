package e2e

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

func TestTheLaptopSuitePassesWithOneVerdictAndAReport(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{}, func(t *testing.T, c *testcluster.Cluster) {
		result := c.Run("submit", example("laptop-suite.yaml"), "--json", "--junit", "report.xml")
		wantExit(t, result, 0, "the suite passed: 3 of 3", "n/a", "not applicable: node-1 is not labelled")
		runs := decode[[]spec.Run](t, result.Stdout)
		if len(runs) != 3 || runs[1].StartedAt.Before(*runs[0].EndedAt) {
			t.Fatalf("the runs were not in order: %+v", runs)
		}
		report, _ := os.ReadFile(filepath.Join(c.Home, "report.xml"))
		wantText(t, string(report), `failures="0" skipped="1"`, `name="busbw at 4M is at least 0.001 GB/s"`, "on cpu")
		if records, err := csv.NewReader(strings.NewReader(c.MustRun("show", "2", "--csv"))).ReadAll(); err != nil || len(records) != 8 {
			t.Errorf("the CSV has %d records: %v", len(records), err)
		}
	})
}

func TestAFailedCheckFailsItsRunAndItsSuiteGoesOn(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{})
	write(c.Machine, "suite.yaml", `
kind: command
nodes: 2
command: for i in $(seq 600); do echo "step $i loss 0.$i"; done; printf "rank $RANK is <done>"
expect:
  - log: {match: "rank 1 is"}
  - metric: {name: loss, min: 0.6, max: 0.6}
  - log: {absent: "<done>"}
  - busbw: {min: 0}
---
kind: command
command: "true"
`)
	wantExit(t, c.Run("submit", "suite.yaml", "--junit", "report.xml"), 1, "the suite FAILED: 1 of 2", "check-failed: the log has no <done>: rank 0: rank 0 is")
	report, _ := os.ReadFile(filepath.Join(c.Home, "report.xml"))
	wantText(t, string(report), `tests="6" failures="2"`, "&lt;done&gt;", "nothing to measure", "0.6 at step 600")

	write(c.Machine, "bad.yaml", "kind: bench\n---\nkind: bench\nnodes: 3\ncomm: {hierarchical: true, group_size: 2}\n")
	wantExit(t, c.Run("submit", "bad.yaml"), 2, "bad.yaml:5:", "does not divide 3 ranks")
	if runs := testcluster.Must(c.Client.Runs(c.Context(), client.RunQuery{}))(t).Runs; len(runs) != 2 {
		t.Errorf("an invalid suite left %d runs", len(runs)-2)
	}
}

func TestABaselineIsTheMedianOfEarlierPassingRunsOfTheSameShape(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{Workers: -1}, func(t *testing.T, c *testcluster.Cluster) {
		write(c.Machine, "baseline.yaml", "kind: bench\nexpect: [{baseline: {size: 1G, min_fraction: 0.9}}]")
		log := func(ranks int, busbw string) string {
			return write(c.Machine, "log", "# Collective test starting: all_reduce_perf\n"+rankLines(ranks)+table(busbw))
		}
		wantExit(t, c.Run("import", log(2, "500.00"), "--expect", "baseline.yaml"), 1, "no earlier run of this shape")
		for _, busbw := range []string{"40.00", "50.00", "90.00"} {
			c.MustRun("import", log(2, busbw))
		}
		c.MustRun("import", log(4, "900.00"))
		wantExit(t, c.Run("import", log(2, "44.00"), "--expect", "baseline.yaml"), 1, "is 0.88 of 50 GB/s, the median of 3 earlier runs")
		wantExit(t, c.Run("import", log(2, "46.00"), "--expect", "baseline.yaml"), 0, "is 0.92 of 50 GB/s")
	})
}

func rankLines(ranks int) (lines string) {
	for rank := range ranks {
		lines += fmt.Sprintf("#  Rank %2d Group  0 Pid 100 on n%[1]d device  0 [0x10] NVIDIA A100\n", rank)
	}
	return lines
}

func table(busbw string) string {
	half := "  1000  20.00  " + busbw + "  0"
	return "#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong\n  1073741824  268435456  float  sum  -1" + half + half + "\n"
}

func TestOurOwnRunsAndCommandsThatPrintTablesTakeBandwidthChecks(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{})
	const bench = "kind: bench\nnodes: 2\nbench: {max_bytes: 1K}\n"
	c.Finish(c.Submit(bench), spec.Succeeded)
	c.Finish(c.Submit(bench+"expect: [{baseline: {min_fraction: 0}}]"), spec.Succeeded)
	run := c.Finish(c.Submit("kind: command\ncommand: [cat, %s]\nexpect: [{busbw: {size: 1G, min: 41}}]", write(c.Machine, "log", table("40.00"))), spec.Failed)
	wantCause(t, run, spec.CauseCheckFailed, -1, "40 GB/s at 1G")
}

func TestTheEFAExamplePassesOnEFAAndFailsOnSockets(t *testing.T) {
	t.Parallel()
	p4d := testenv.NeedData(t, "corpus", "nccl-tests", "efa-p4d-tag-output-old.log")
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	judge := func(log string) testcluster.Result {
		return c.Run("import", log, "--expect", example("efa-acceptance.yaml"), "--label", "instance_type=p4d.24xlarge")
	}
	wantExit(t, judge(p4d), 0, "passed  GPUDirect RDMA is on", "at least 41 GB/s: 42.46 GB/s", "n/a")
	original, _ := os.ReadFile(p4d)
	run := spec.Run{ID: "1"}
	if string(c.Artifact(run, "imported.log")) != string(original) || c.Log(run, client.LogQuery{Rank: new(0)}) != string(original) {
		t.Error("the log was not kept as it came")
	}
	if sweep := testcluster.Must(c.Client.Sweeps(c.Context(), "1"))(t).Sweeps[0]; *sweep.Network != "AWS Libfabric" || !*sweep.GPUDirect {
		t.Errorf("stored %+v", sweep)
	}

	sockets := regexp.MustCompile(`(?m)^.*NET/OFI.*\n|/GDRDMA`).ReplaceAllString(strings.ReplaceAll(string(original), "AWS Libfabric", "Socket"), "")
	wantExit(t, judge(write(c.Machine, "sockets.log", sockets)), 1, "FAILED  the provider is EFA", "FAILED  no rank uses sockets", "FAILED  GPUDirect")

	current := "NET/OFI Initializing aws-ofi-nccl 1.14\nNET/OFI Selected provider is efa, fabric is efa\nNCCL INFO Using network Libfabric\n" +
		"NET/OFI Running on p4d.24xlarge platform, topology file /x.xml\nNCCL INFO Channel 00 via NET/Libfabric/0(1)/GDRDMA\n"
	wantExit(t, judge(write(c.Machine, "current.log", current+table("41.00"))), 0)
}

func TestSeparateCopiesOfNCCLTestsFailTheirChecksAndAreNoBaseline(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{})
	const device = "#  Rank %d Group  0 Pid 100 on %s device  0 [0x10] NVIDIA A100\n"
	alone := func(node string) string { return fmt.Sprintf(device+device, 0, node, 1, node) }
	write(c.Machine, "copy-0", alone("n0")+table("362.00"))
	write(c.Machine, "copy-1", alone("n1")+table("362.00"))
	const job = "kind: command\nnodes: 2\nranks_per_node: 2\n"
	const floor = "\nexpect: [{busbw: {min: 41}}]"

	run := c.Finish(c.Submit(job+"launch: per_node\ncommand: cat %s/copy-$NODE_RANK"+floor, c.Home), spec.Failed)
	wantCause(t, run, spec.CauseCheckFailed, -1, "362 GB/s at 1G is from one of 2 separate copies of 2 ranks, and the run has 4 ranks on 2 nodes")
	wantText(t, c.MustRun("show", run.ID), "WARNING", "separate-copies", "on n0, n1", "MPI=1")

	run = c.Finish(c.Submit(job+"launch: leader\ncommand: cat %s/copy-0"+floor, c.Home), spec.Failed)
	wantCause(t, run, spec.CauseCheckFailed, -1, "is from a sweep of 2 ranks, and the run has 4 ranks on 2 nodes")
	c.Finish(c.Submit(job+"launch: leader\ncommand: cat %s"+floor, write(c.Machine, "all", rankLines(4)+table("42.00"))), spec.Succeeded)

	// The mixed copies list two ranks and two nodes, as a true sweep of two does.
	mixed := write(c.Machine, "mixed", alone("n0")+alone("n1")+table("362.00"))
	wantExit(t, c.Run("import", mixed, "--expect", write(c.Machine, "floor.yaml", "kind: bench"+floor)), 1, "separate-copies", "one of 2 separate copies")
	c.MustRun("import", mixed)
	baseline := write(c.Machine, "baseline.yaml", "kind: bench\nexpect: [{baseline: {min_fraction: 0.9}}]")
	wantExit(t, c.Run("import", write(c.Machine, "two", rankLines(2)+table("42.00")), "--expect", baseline), 1, "no earlier run of this shape")
}

func TestWrongDataInAPrintedTableIsAWarningThoughTheProgramEndsWell(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	log := write(c.Machine, "log", "data_size(Bytes): | aveg_time(us): | alg_bandwidth(GB/s): | check_result:\n8192 | 4.00 | 2.04800 | failed\n")
	run := c.Finish(c.Submit("kind: command\ncommand: [cat, %s]", log), spec.Succeeded)
	wantText(t, c.MustRun("show", run.ID), "wrong-result: wrong data at size 8K")
}
