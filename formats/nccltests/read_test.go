package nccltests

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ringside/formats/internal/sample"
	"ringside/internal/testenv"
	"ringside/spec"
)

func TestRealLogsGiveTheirAnswers(t *testing.T) {
	type answer struct {
		Collective *string
		Ranks      *int
		Rows       int
		LastSize   *int64      `json:"last_size"`
		LastOut    *spec.Float `json:"last_busbw_out"`
		LastIn     *spec.Float `json:"last_busbw_in"`
		Average    *spec.Float `json:"avg_busbw"`
	}
	sample.Corpus(t, "nccl-tests", sample.Logged, func(t *testing.T, log io.Reader, want struct{ Sweeps []answer }) {
		sweeps, problems, err := Read(log)
		if err != nil || len(problems) > 0 {
			t.Fatal(err, problems)
		}
		var got []answer
		for _, s := range sweeps {
			a := answer{Collective: s.Collective, Ranks: s.Ranks, Rows: len(s.Rows), Average: s.AvgBusBW}
			for _, row := range s.Rows {
				a.LastSize = &row.Size
				a.LastOut = &row.OutOfPlace.BusBW
				a.LastIn = &row.InPlace.BusBW
			}
			got = append(got, a)
		}
		if diff := cmp.Diff(want.Sweeps, got); diff != "" {
			t.Error(diff)
		}
	})
}

func TestRealLogsNameTheirFabric(t *testing.T) {
	for name, want := range map[string]string{
		"efa-p4d-tag-output-old.log":   "- 16 nccl 2.9.9 AWS Libfabric true",
		"efa-eks-tag-output-wrong.log": "- 2 nccl 2.12.7 AWS Libfabric false",
		"crash-before-first-row.log":   "alltoall 2 nccl 2.28.7 - -",
		"srun-label-no-footer.log":     "- - - - - -",
	} {
		log, err := os.ReadFile(testenv.NeedData(t, "corpus", "nccl-tests", name))
		if err != nil {
			t.Fatal(err)
		}
		if sweeps, _, _ := Read(bytes.NewReader(log)); describeFacts(sweeps[0]) != want {
			t.Errorf("%s: got %q, want %q", name, describeFacts(sweeps[0]), want)
		}
	}
}

func show[T any](p *T) string {
	if p == nil {
		return "-"
	}
	return fmt.Sprint(*p)
}

func describeFacts(s spec.Sweep) string {
	return strings.Join([]string{show(s.Collective), show(s.Ranks), show(s.Transport), show(s.Library), show(s.Network), show(s.GPUDirect)}, " ")
}

// describe gives each row as size, redop, root, and each half's time/busbw/wrong.
func describe(sweeps []spec.Sweep) string {
	var tables []string
	for _, s := range sweeps {
		var rows []string
		for _, row := range s.Rows {
			text := fmt.Sprint(row.Size, " ", show(row.RedOp), " ", show(row.Root))
			for _, m := range []*spec.Measurement{row.OutOfPlace, row.InPlace} {
				if m == nil {
					text += " -"
				} else {
					text += fmt.Sprintf(" %v/%v/%s", m.TimeUS, m.BusBW, show(m.Wrong))
				}
			}
			rows = append(rows, text)
		}
		tables = append(tables, strings.Join(rows, ", "))
	}
	return strings.Join(tables, " | ")
}

const (
	header   = "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n"
	row      = " 4000 1000 float sum -1 2.00 2.00 3.00 0 4.00 1.00 1.50 0\n"
	rowReads = "4000 sum -1 2/3/0 4/1.5/0"
)

var layouts = map[string]struct{ log, want, problem string }{
	"no header":                {log: row, want: rowReads},
	"no header, no root":       {log: "4000 1000 half sum 2.00 2.00 3.00 2e-07 4.00 1.00 1.50 0e+00", want: "4000 sum - 2/3/- 4/1.5/-"},
	"no header, no redop":      {log: "4000 1000 int8 3 2.00 2.00 3.00 N/A 4.00 1.00 1.50 N/A", want: "4000 - 3 2/3/- 4/1.5/-"},
	"no header, two sweeps":    {log: "9" + row[1:] + row, want: "9" + rowReads + " | " + rowReads},
	"no header, cut short":     {log: row + "4000 1000 float sum -1 2.00 2.00 3.00 0 4.00 1.00 1.5", want: rowReads, problem: "line 2: the row of size 4000 is left out: its columns"},
	"no header, half a row":    {log: "4000 1000 float sum -1 2.00 2.00 3.00 0", problem: "line 1: "},
	"a crash inside a row":     {log: header + row + "8000 2000 float sum -1 2.00 4.00 6.00 0n2: Test NCCL failure\n", want: rowReads, problem: "line 3: the row of size 8000 is left out: it is cut short"},
	"wrong elements":           {log: header + "4000 1000 float sum -1 2.00 2.00 3.00 7 4.00 1.00 1.50 1.2e+06", want: "4000 sum -1 2/3/7 4/1.5/1200000"},
	"cycles stay in one sweep": {log: header + "9" + row[1:] + row, want: "9" + rowReads + ", " + rowReads},
	"timestamps in front":      {log: "# timestamp" + header[1:] + "2025-01-02 03:04:05" + row, want: rowReads},
	"more columns": {
		log: "# size count type redop root cputime algbw busbw #wrong i_min i_cv% cputime algbw busbw #wrong i_min i_cv% timestamp\n" +
			"4000 1000 f8e4m3 sum -1 2.00 2.00 3.00 0 1.9 0.5 4.00 1.00 1.50 0 3.9 0.5 2025-01-02 03:04:05", want: rowReads,
	},
	"milliseconds": {
		log:  "# bytes N type op time algbw busbw res time algbw busbw res\n4000 1000 float sum 0.002 2.00 3.00 0e+00 0.004 1.00 1.50 0e+00",
		want: "4000 sum - 2/3/- 4/1.5/-",
	},
	"in place only": {
		log:  "#   in-place\n# size count type redop root time algbw busbw #wrong algo proto\n4000 1000 float sum -1 4.00 1.00 1.50 0 RING LL",
		want: "4000 sum -1 - 4/1.5/0",
	},
	"out of place only": {
		log:  "#   out-of-place\n# size count type root time algbw busbw error\n4000 1000 float 0 4.00 1.00 1.50 1e-02*",
		want: "4000 - 0 4/1.5/- -",
	},
	"a half without a name": {
		log:  "# size count type time algbw busbw #wrong\n4000 1000 float 4.00 1.00 1.50 0",
		want: "4000 - - - 4/1.5/0", problem: "line 1: the table has one half",
	},
	"labels inside a row": {
		log:  "[1,0]<stdout>:" + header + "[1,0]<stdout>: 4000 1000 float sum -1[1,0]<stdout>: 2.00 2.00 3.00 0[1,0]<stdout>: 4.00 1.00 1.50 0[1,0]<stdout>:",
		want: rowReads,
	},
	"srun's labels inside a row":       {log: "0: " + header + "0: 4000 1000 float sum -1 0: 2.00 2.00 3.00 0 0: 4.00 1.00 1.50 0", want: rowReads},
	"srun's labels right behind cells": {log: "0: " + header + "0: 4000 1000 float sum -10: 2.00 2.00 3.00 00: 4.00 1.00 1.50 00: ", want: rowReads},
	"the library's lines inside a row": {
		log: "# Rank 0 Pid 7 on 42ab device 0 [0x1] GPU\n" + header + "4000 1000 float sum -142ab:7:7 [0] NCCL INFO Launch mode Parallel\n" +
			"99zz:7:9 [0] NCCL INFO 8 coll channels\n 2.00 2.00 3.00 0other:8:8 [1] NCCL INFO Connected\n 4.00 1.00 1.50 0\n",
		want: rowReads,
	},
	"a header with two counts": {log: "# size count type n time algbw busbw\n8 2 float -10 1 1 1", problem: "line 2: "},
	"programs side by side":    {log: "0: " + header + "1: " + header + "1: 9" + row[1:] + "0: " + row, want: rowReads + " | 9" + rowReads},
	"nothing":                  {log: "copied 3 4 float arrays in-place\n# in-place ops are faster\nbusbw is a word\n"},
}

func TestLayouts(t *testing.T) {
	for name, c := range layouts {
		sweeps, problems, err := Read(strings.NewReader(c.log))
		if got := describe(sweeps); err != nil || got != c.want || (name == "nothing" && len(sweeps) > 0) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
		if (len(problems) > 0) != (c.problem != "") || (c.problem != "" && !strings.HasPrefix(problems[0].Error(), c.problem)) {
			t.Errorf("%s: problems %v, want %q", name, problems, c.problem)
		}
	}
}

func TestFactsBelongToTheirOwnSweep(t *testing.T) {
	const footer = "# Avg bus bandwidth : 2.25\n"
	log := "$ mpirun ./build/all_gather_perf -b 8\na:1:1 [0] NCCL INFO Using network IB\nb:1:1 [0] NCCL INFO Using network Socket\n" +
		"a:1:1 [0] NCCL INFO comm 0x1 rank 0 nranks 4 cudaDev 0 - Init COMPLETE\n" +
		"a:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0(1)/GDRDMA\n" + header + row + footer +
		header + row + footer +
		"# nThread 1 nGpus 1 minBytes 8\nrccl-tests: Version develop:1\n# Using devices\n" +
		"#  Rank 0 Group 0 Pid 1 on a device 0 [0:5:0] MI300X\n#  Rank 1 Group 1 Pid 2 on a device 1 [0:6:0] MI300X\n" +
		"RCCL version : 2.22.3-HEAD:1\n" + header + row + footer + "b:1:1 [0] NCCL INFO Using network Libfabric\n"
	sweeps, _, _ := Read(strings.NewReader(log))
	var got []string
	for _, s := range sweeps {
		got = append(got, describeFacts(s))
	}
	if diff := cmp.Diff([]string{"all_gather 4 nccl - IB+Socket true", "- - - - - -", "- 1 rccl 2.22.3 Libfabric -"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnRCCLSweepIsNotWrittenAsNCCLs(t *testing.T) {
	written := Header(spec.Sweep{Transport: new("rccl"), Library: new("2.22.3")}, nil)
	if !strings.Contains(written, "RCCL version 2.22.3") || strings.Contains(written, "NCCL version") {
		t.Errorf("got the header:\n%s", written)
	}
}

func ownSweep() spec.Sweep {
	return spec.Sweep{
		Collective: new("reduce"), Ranks: new(1), Transport: new("nccl"), Library: new("2.27.3"), Network: new("AWS Libfabric"),
		GPUDirect: new(false), AvgBusBW: new(spec.Float(1.5)),
		Devices: []spec.SweepDevice{{Node: "node-1", PID: 9, Device: 3, BusID: "0000:1b:00", Name: "Some GPU"}},
		Rows: []spec.SweepRow{{
			Size: 4000, Count: 1000, Type: new("float"), RedOp: new("max"), Root: new(-1),
			InPlace: &spec.Measurement{TimeUS: 4, AlgBW: 1, BusBW: 1.5, Wrong: new(int64(2))},
		}},
	}
}

func TestOurOwnTableReadsBack(t *testing.T) {
	host := ownSweep()
	host.Transport = new("cpu")
	host.Library = nil
	host.Network = new("shm+tcp")
	host.GPUDirect = nil
	for _, want := range []spec.Sweep{ownSweep(), host} {
		got, problems, _ := Read(strings.NewReader(Header(want, &spec.Bench{}) + Row(want.Rows[0]) + Footer(want)))
		if diff := cmp.Diff([]spec.Sweep{want}, got); diff != "" || len(problems) > 0 {
			t.Error(diff, problems)
		}
	}
}

func TestEndlessTableStopsAtTheLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("only long")
	}
	sweeps, problems, _ := Read(io.MultiReader(strings.NewReader(header), sample.Repeat(row, 20<<20)))
	if len(sweeps[0].Rows) != MaxEntries || len(problems) != 1 || problems[0].Line != MaxEntries+2 {
		t.Errorf("%d rows, problems %v", len(sweeps[0].Rows), problems)
	}
}

func TestCSVCellsCannotStartAFormula(t *testing.T) {
	sweep := ownSweep()
	sweep.Network = new("\t=cmd()")
	sweep.Library = new("2;@x,y")
	var out bytes.Buffer
	if err := WriteCSV(&out, []spec.Sweep{sweep}); err != nil {
		t.Fatal(err)
	}
	records, err := csv.NewReader(&out).ReadAll()
	const want = "0||reduce|1|nccl|2 @x,y|'=cmd()|false|4000|1000|float|max|-1|||||4|1|1.5|2|1"
	if err != nil || len(records) != 2 || strings.Join(records[1], "|") != want {
		t.Errorf("got %q, %v", records, err)
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range layouts {
		f.Add([]byte(c.log))
	}
	for _, c := range hcclTables {
		f.Add([]byte(c.log))
	}
	f.Add([]byte(strings.Join(inTurns(output("a", 2), output("b", 2)), "")))
	f.Fuzz(func(t *testing.T, log []byte) {
		sweeps, _, _ := Read(bytes.NewReader(log))
		if _, err := json.Marshal(sweeps); err != nil {
			t.Fatal(err)
		}
		for i, s := range sweeps {
			for _, row := range s.Rows {
				if row.Sweep != i || row.Size < 0 || row.Count < 0 {
					t.Errorf("sweep %d has row %+v", i, row)
				}
			}
		}
	})
}
