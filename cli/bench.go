package cli

import (
	"errors"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ringside/client"
	"ringside/spec"
)

func (a *app) benchCommand() *cobra.Command {
	var s submission
	command := &cobra.Command{
		Use:   "bench COLLECTIVE",
		Short: "Measure a collective, as nccl-tests does",
		Long: "Measure a collective with nccl-tests' flags, and print its table.\n\n" +
			"The collectives are all_reduce, all_gather, reduce_scatter, reduce, broadcast,\n" +
			"alltoall, gather, scatter and sendrecv; ring and transfer are functional tests.\n" +
			"It takes every GPU of its nodes, or one rank on a CPU node.",
		Example: "  ringside bench all_reduce -b 8 -e 1G -f 2 -c 1 -n 20 --nodes 2",
		Args:    takes("a collective, such as all_reduce"),
	}
	addBenchFlags(command.Flags(), &s)
	return a.submitting(command, &s, func(cmd *cobra.Command, c *client.Client, args []string) error {
		overrides := append([]spec.Override{{Key: "bench.collective", Value: args[0], Verbatim: true, Origin: "ringside"}}, s.overrides...)
		overrides, err := withEveryGPU(cmd.Context(), c, spec.KindBench, overrides)
		if err != nil {
			return err
		}
		doc, err := parseFlags(spec.KindBench, overrides...)
		if err != nil {
			return err
		}
		return a.start(cmd.Context(), c, &s, doc)
	})
}

// addBenchFlags adds nccl-tests' flags, under their own long names.
func addBenchFlags(flags *pflag.FlagSet, s *submission) {
	s.addKey(flags, "minbytes", "b", "bench.min_bytes", "the first `SIZE` (default 32M)", nil)
	s.addKey(flags, "maxbytes", "e", "bench.max_bytes", "the last `SIZE` (default 32M)", nil)
	s.addKey(flags, "stepfactor", "f", "bench.factor", "multiply the size by `N` from row to row", nil)
	s.addKey(flags, "stepbytes", "i", "bench.step_bytes", "or add `SIZE` to it (default 1M)", nil)
	s.addKey(flags, "iters", "n", "bench.iters", "time `N` operations for each size (default 20)", nil)
	s.addKey(flags, "warmup_iters", "w", "bench.warmup", "warm up with `N` operations (default 1)", nil)
	s.addKey(flags, "agg_iters", "m", "bench.agg_iters", "issue `N` operations together (default 1)", nil)
	s.addKey(flags, "repeats", "", "bench.repeats", "time each size `N` times, and show the median (default 1)", nil)
	s.addKey(flags, "run_cycles", "N", "bench.cycles", "run the sweep `N` times (default 1)", nil)
	s.addKey(flags, "datatype", "d", "bench.dtype", "the elements' `TYPE`, or all (default float)", nil)
	s.addKey(flags, "op", "o", "bench.op", "the reduction, `OP`: sum, prod, min, max, avg or all (default sum)", nil)
	s.addKey(flags, "root", "r", "bench.root", "the root `RANK`, or all (default 0)", func(value string) (string, error) {
		if value == spec.All {
			return "-1", nil
		}
		return value, nil
	})
	s.addKey(flags, "check", "c", "bench.check", "check the results unless `N` is 0 (default 1)", func(value string) (string, error) {
		if n, err := strconv.Atoi(value); err == nil && n > 1 {
			return "1", nil
		}
		return value, nil
	})
	s.addKey(flags, "average", "a", "bench.average", "the time shown, `N`: 0 rank 0's, 1 mean, 2 least, 3 greatest (default 1)", nil)
	s.addKey(flags, "timeout", "T", "comm.timeout", "give up on a silent rank after `SECONDS` (default 300)", func(value string) (string, error) {
		if _, err := strconv.ParseFloat(value, 64); err == nil {
			return value + "s", nil
		}
		return value, nil
	})

	// These flags of nccl-tests are accepted only with the value that matches what Ringside does anyway.
	const oneEach = "each rank drives one GPU; use --ranks-per-node"
	for _, flag := range []struct{ name, short, only, why string }{
		{"ngpus", "g", "1", oneEach},
		{"nthreads", "t", "1", oneEach},
		{"parallel_init", "p", "0", "ranks are processes, and always start in parallel"},
		{"blocking", "z", "0", "operations are always queued with no wait between them"},
		{"stream_null", "y", "0", "the default stream is never used"},
		{"cudagraph", "G", "0", "CUDA graphs are not used"},
		{"report_cputime", "C", "0", "CPU time is not reported"},
		{"local_register", "R", "0", "buffers are not registered"},
		{"report_timestamps", "S", "0", "rows carry no timestamps"},
		{"output_file", "J", "", "use --json, and redirect it"},
	} {
		flags.VarP(funcFlag{func(value string) error {
			if value != flag.only {
				return errors.New("this is not supported: " + flag.why)
			}
			return nil
		}}, flag.name, flag.short, "")
		flags.Lookup(flag.name).Hidden = true
	}
}
