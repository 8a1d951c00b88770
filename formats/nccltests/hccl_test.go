package nccltests

import (
	"bytes"
	"strings"
	"testing"

	"ringside/formats/internal/sample"
)

const (
	hcclStart  = "the minbytes is 8192, maxbytes is 16384, iters is 20, warmup_iters is 5\n"
	hcclHeader = "data_size(Bytes): | aveg_time(us): | alg_bandwidth(GB/s): | check_result:\n"
	hcclRow    = "8192              | 4.00           | 2.04800              | "
	hcclReads  = "8192 - - 4/NaN/0 -"
)

var hcclTables = map[string]struct{ log, want, problem string }{
	"as released":     {log: hcclStart + hcclHeader + hcclRow + "success\n", want: hcclReads},
	"avg, indented":   {log: " " + strings.Replace(hcclHeader, "aveg", "  avg", 1) + " " + hcclRow + "success\n", want: hcclReads},
	"without a check": {log: hcclHeader + hcclRow + "NULL\n", want: "8192 - - 4/NaN/- -"},
	"wrong data":      {log: "rank id 3, check result failed\n" + hcclHeader + hcclRow + "failed\n", want: "8192 - - 4/NaN/1 -"},
	"wrong data on one rank, in the second test": {
		log: hcclStart + hcclHeader + hcclRow + "success\n" +
			hcclStart + "local rank_id 3, check result failed, " + hcclRow + "failed\n" + hcclHeader + hcclRow + "success\n",
		want: hcclReads + " | 8192 - - 4/NaN/1 -",
	},
	"with a bus bandwidth": {
		log:  "data_size(Bytes): | aveg_time(us): | alg_bandwidth(GB/s): | bus_bandwidth(GB/s): | check_result:\n" + hcclRow + "3.5 | success\n",
		want: "8192 - - 4/3.5/0 -",
	},
	"cut short":           {log: hcclHeader + hcclRow + "success\n16384   | 5.0\n", want: hcclReads, problem: "line 3: the row of size 16384 is left out"},
	"another table after": {log: hcclHeader + hcclRow + "success\n| NPU | Name | Health |\n| 0 | 910B | OK |\n", want: hcclReads},
	"no header":           {log: hcclRow + "success\n"},
}

func TestHCCLTablesGiveNoBusBandwidthOfTheirOwn(t *testing.T) {
	for name, c := range hcclTables {
		for form, log := range sample.Logged([]byte(c.log)) {
			sweeps, problems, err := Read(bytes.NewReader(log))
			if got := describe(sweeps); err != nil || got != c.want {
				t.Errorf("%s, %q: got %q, %v; want %q", name, form, got, err, c.want)
			}
			if (len(problems) > 0) != (c.problem != "") || c.problem != "" && !strings.HasPrefix(problems[0].Error(), c.problem) {
				t.Errorf("%s, %q: problems %v, want %q", name, form, problems, c.problem)
			}
		}
	}
}

func TestAnHCCLSweepIsWrittenWithoutABusBandwidth(t *testing.T) {
	sweeps, _, _ := Read(strings.NewReader("$ mpirun -n 8 ./bin/all_gather_test -b 8K -p 8\n" + hcclTables["as released"].log))
	sweep := sweeps[0]
	if got, want := describeFacts(sweep), "all_gather - hccl - - -"; got != want {
		t.Errorf("the facts are %q, want %q", got, want)
	}
	var csv bytes.Buffer
	if err := WriteCSV(&csv, sweeps); err != nil {
		t.Fatal(err)
	}
	if want := ",4,2.048,,0,,,,,1\n"; !strings.HasSuffix(csv.String(), want) {
		t.Errorf("the CSV is %q, want it to end in %q", csv.String(), want)
	}
	text := Row(sweep.Rows[0]) + Footer(sweep)
	if strings.Contains(text, "NaN") || strings.Contains(text, "Avg bus") {
		t.Errorf("the table gives a bus bandwidth:\n%s", text)
	}
}
