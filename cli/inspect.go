package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"ringside/formats/hostfile"
	"ringside/formats/nccltests"
	"ringside/formats/ranktable"
	"ringside/formats/textfile"
	"ringside/spec"
)

func (a *app) inspectCommand() *cobra.Command {
	command := group("inspect", "Show what Ringside reads from a file; needs no server")
	add := func(kind, short string, run func(path string) error) *cobra.Command {
		sub := a.withJSON(&cobra.Command{Use: kind + " FILE", Short: short, Args: takes("a file"),
			RunE: func(_ *cobra.Command, args []string) error { return run(args[0]) }})
		command.AddCommand(sub)
		return sub
	}
	var csv bool
	var pattern, filter string
	flags := add("log", "Read the sweeps, series and cause in a saved log", func(path string) error { return a.inspectLog(path, pattern, filter, csv) }).Flags()
	flags.BoolVar(&csv, "csv", false, "print its sweeps as CSV")
	flags.StringVar(&filter, "series", "", "list the series that have `TEXT` in their names")
	flags.StringVar(&pattern, "metrics-pattern", "", "read series by this `REGEXP`, as a spec's metrics_pattern does")
	add("hostfile", "Read a hostfile of Open MPI, MPICH or DeepSpeed", func(path string) error {
		return inspect(a, path, hostfile.Read, func(t table, file hostfile.File) {
			t.row("HOST", "SLOTS")
			for _, host := range file.Hosts {
				t.row(host.Name, host.Slots)
			}
		})
	})
	add("rank-table", "Read an HCCL rank table", func(path string) error {
		return inspect(a, path, ranktable.Read, func(t table, file ranktable.Table) {
			t.row("SERVER", "DEVICE", "RANK", "ADDRESS")
			for _, server := range file.Servers {
				for _, device := range server.Devices {
					t.row(server.ID, device.ID, device.Rank, device.Address)
				}
			}
		})
	})
	add("bert-config", "Check a BERT's config, and print it with its defaults", func(path string) error {
		config, err := readFile(path, func(r io.Reader) (spec.ModelConfig, error) {
			data, err := textfile.ReadAll(r, spec.MaxDocumentBytes)
			if err != nil {
				return spec.ModelConfig{}, err
			}
			return spec.ParseModelConfig(spec.ModelBERT, data)
		})
		if err != nil {
			return err
		}
		return a.printJSON(config)
	})
	add("spec", "Check a spec or a suite, and print it with its defaults", a.inspectSpec)
	return command
}

func inspect[T any](a *app, path string, read func(io.Reader) (T, error), write func(table, T)) error {
	value, err := readFile(path, read)
	if err != nil {
		return err
	}
	return printAs(a, value, write)
}

func (a *app) inspectSpec(path string) error {
	docs, err := readSuite(path)
	if err != nil {
		return err
	}
	if len(docs) == 1 {
		return a.printJSON(docs[0].Spec)
	}
	return a.printJSON(specsOf(docs))
}

func specsOf(docs []*spec.Document) []spec.Spec {
	specs := make([]spec.Spec, len(docs))
	for i, doc := range docs {
		specs[i] = doc.Spec
	}
	return specs
}

func (a *app) inspectLog(path, pattern, filter string, csv bool) error {
	log, err := a.readLog(path, pattern)
	switch {
	case err != nil:
		return err
	case a.json:
		return a.printJSON(log)
	case csv:
		return nccltests.WriteCSV(a.stdout, log.Sweeps)
	}
	t := newTable(a.stdout)
	if log.Cause != nil {
		fmt.Fprintln(a.stdout, log.Summary())
	}
	writeCause(t, log.Cause)
	writeWarnings(t, log.Warnings)
	t.flush()
	printSeries(a.stdout, log.Series, filter)
	printSweeps(a.stdout, log.Sweeps, nil, true)
	return nil
}
