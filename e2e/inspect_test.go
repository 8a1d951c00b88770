package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
)

func TestInspectNeedsNoServerAndSaysWhenThereIsNothingToRead(t *testing.T) {
	t.Parallel()
	m := testcluster.NewMachine(t)
	log := write(m, "train.log", "0: step 1 loss 2.5\n1: step 1 loss 2.4\n1: RuntimeError: CUDA out of memory.\n"+table("7.50"))
	wantText(t, m.MustRun("inspect", "log", log, "--json"), `"busbw": 7.5`, `"name": "loss"`, `"code": "cuda-oom"`, `"line": 3`)
	wantText(t, m.MustRun("inspect", "log", log), "cuda-oom on rank 1", "1073741824")
	wantExit(t, m.Run("inspect", "log", write(m, "empty.log", "hello\n")), 2, "empty.log has nothing to read")
	wantText(t, m.MustRun("inspect", "hostfile", write(m, "hosts", "a:2\r\n"), "--json"), `"slots": 2`)
	wantExit(t, m.Run("inspect", "hostfile", write(m, "hosts", "a\nb 8\n")), 2, "hosts:2:")
	wantExit(t, m.Run("inspect", "nonsense"), 2, "needs one of: log")
	specs, _ := filepath.Glob(example("*.yaml"))
	if len(specs) < 8 {
		t.Errorf("found %d example specs, want at least 8", len(specs))
	}
	for _, path := range specs {
		wantText(t, m.MustRun("inspect", "spec", path), `"grace": "30s"`)
	}
}

func TestRealBERTConfigsAreReadAlsoAsWindowsSavesThem(t *testing.T) {
	t.Parallel()
	m := testcluster.NewMachine(t)
	read := func(name string) string {
		return readFile(t, testenv.NeedData(t, "corpus", "bert-configs", name))
	}
	configs := decode[map[string]struct{ Layers, Hidden, Heads, Vocab int }](t, read("expected.json"))
	files, _ := filepath.Glob(filepath.Join(testenv.NeedData(t, "corpus", "bert-configs"), "*.json"))
	if len(configs) == 0 || len(configs) != len(files)-1 {
		t.Errorf("expected.json has %d configs, want one for each other file of %v", len(configs), files)
	}
	for name, want := range configs {
		crlf := "\uFEFF" + strings.ReplaceAll(read(name), "\n", "\r\n")
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(crlf)
		for _, text := range []string{read(name), crlf, utf16} {
			wantText(t, m.MustRun("inspect", "bert-config", write(m, "config.json", text), "--json"), fmt.Sprint(`"num_hidden_layers": `, want.Layers),
				fmt.Sprint(`"hidden_size": `, want.Hidden), fmt.Sprint(`"num_attention_heads": `, want.Heads), fmt.Sprint(`"vocab_size": `, want.Vocab))
		}
	}
}
