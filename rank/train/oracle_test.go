package train

import (
	"os"
	"slices"
	"strings"
	"testing"

	"ringside/internal/oracle"
	"ringside/spec"
)

func TestOraclesMatchInEveryConfiguration(t *testing.T) {
	for _, name := range oracle.Names() {
		t.Run(name, func(t *testing.T) {
			o := oracle.Load(t, name)
			run := must(os.ReadFile(o.SpecFile))(t)
			probe := must(os.ReadFile(o.ProbeFile(t)))(t)
			for _, settings := range slices.Concat(o.Sample(), o.TensorParallel()) {
				tr := trialOf(t, run, settings...)
				tr.dir = o.Dir
				got := tr.succeed()
				if err := o.Compare(oracle.Run{Series: func(name string) []spec.Point { return got.series[name] }, Model: got.model}); err != nil {
					t.Errorf("%s: %v", strings.Join(settings, " "), err)
				}
				if err := o.CompareProbe(trialOf(t, probe, settings...).succeed().model); err != nil {
					t.Errorf("%s: %v", strings.Join(settings, " "), err)
				}
			}
		})
	}
}
