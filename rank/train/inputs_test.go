package train

import (
	"bytes"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nlpodyssey/safetensors"

	"ringside/internal/oracle"
	"ringside/rank/train/data"
	"ringside/spec"
)

func TestRowsMayHaveAnyWidthAndLieInAnyShards(t *testing.T) {
	model := func(path string) []byte {
		return newTrial(t, tinyBERT+", steps: 5", "train.data.path="+path).succeed().model
	}
	rows := text(safetensors.I64, 13)
	want := model(writeFile(t, rows.encode(t)))
	for _, kind := range []safetensors.DType{safetensors.I8, safetensors.U8, safetensors.I16, safetensors.U16, safetensors.I32, safetensors.U32, safetensors.U64} {
		mask := rows["input_mask"]
		mask.kind = safetensors.BOOL
		if !bytes.Equal(model(writeFile(t, text(kind, 13).with("input_mask", mask).encode(t))), want) {
			t.Errorf("%v gave another model", kind)
		}
	}
	shards := writeFolder(t, map[string][]byte{
		"a.safetensors": rows.rows(0, 1).encode(t), "b.safetensors": rows.rows(1, 1).encode(t), "c.SAFETENSORS": rows.rows(1, 13).encode(t),
		"._a.safetensors": []byte("macOS leaves these"), "README.md": []byte("no rows"),
	})
	if !bytes.Equal(model(shards), want) {
		t.Error("shards gave another model")
	}
}

func TestFloatsMayHaveAnyWidth(t *testing.T) {
	var models [][]byte
	for _, kind := range []safetensors.DType{safetensors.F32, safetensors.F64, safetensors.F16, safetensors.BF16} {
		rows := tensors{"inputs": filled(kind, func(i int) int { return i%9 - 4 }, 16, 5), "labels": filled(safetensors.U8, func(i int) int { return i % 2 }, 16)}
		models = append(models, newTrial(t, tinyMLP+", steps: 2", "train.data.path="+writeFile(t, rows.encode(t))).succeed().model)
	}
	if len(slices.CompactFunc(models, bytes.Equal)) != 1 {
		t.Error("the widths gave different models")
	}
}

func TestSavedModelStartsAnotherRunAlsoUnderOldNames(t *testing.T) {
	for train, count := range map[string]int{tinyResNet: 102, tinyBERT: 46} {
		first := newTrial(t, train+", steps: 3, eval: {}").succeed()
		saved := first.model
		for _, names := range [][2]string{{`LayerNorm.weight"`, `LayerNorm.gamma" `}, {`LayerNorm.bias"`, `LayerNorm.beta"`}} {
			saved = bytes.ReplaceAll(saved, []byte(names[0]), []byte(names[1]))
		}
		second := newTrial(t, train+", steps: 1, optimizer: {lr: 0}, seed: 5", ranks(3), stage(3), "train.init="+writeFile(t, saved)).succeed()
		before := must(oracle.ReadTensors(first.model))(t)
		after := must(oracle.ReadTensors(second.model))(t)
		if len(before) != count || len(after) != count {
			t.Fatalf("%s: the models have %d and %d tensors, want %d", train, len(before), len(after), count)
		}
		for name, values := range before {
			// One more batch moves running statistics a tenth of the way, and no variance is negative.
			if strings.HasSuffix(name, "running_var") && after[name][0] < 0.9*values[0] || !strings.Contains(name, "running") && !slices.Equal(after[name], values) {
				t.Errorf("%s changed", name)
			}
		}
	}
}

func TestBadFilesAreNamed(t *testing.T) {
	good := text(safetensors.I16, 12)
	whole, zero := good.encode(t), func(int) int { return 0 }
	file := func(ts tensors) string { return writeFile(t, ts.encode(t)) }
	for want, path := range map[string]string{
		`has no tensor "segment_ids"; it has input_ids, `:                                file(good.with("segment_ids", tensor{})),
		`"input_mask" with shape [12, 7], and the model needs [N, 8]`:                    file(good.with("input_mask", filled(safetensors.I8, zero, 12, 7))),
		`"input_ids" with shape [96], and the model needs [N, S]`:                        file(good.with("input_ids", filled(safetensors.I8, zero, 96))),
		`"input_ids" with shape [12, 0], so its rows are empty`:                          file(good.with("input_ids", filled(safetensors.I8, zero, 12, 0))),
		`"input_ids" of type F32, and the model needs integers`:                          file(good.with("input_ids", filled(safetensors.F32, zero, 12, 8))),
		`has 12 rows of "input_ids" and 11 of "next_sentence_labels"`:                    file(good.with("next_sentence_labels", filled(safetensors.I8, zero, 11))),
		`has 67 in row 11 of "input_ids", and the model takes 0 to 66 (the vocabulary i`: file(good.poke("input_ids", 90, 67)),
		`has -100 in row 1 of "masked_lm_ids"`:                                           file(good.poke("masked_lm_ids", 2, -100)),
		`has 8 in row 0 of "masked_lm_positions", and the model takes 0 to 7`:            file(good.poke("masked_lm_positions", 1, 8)),
		`has only zeros in row 0 of "input_mask"`:                                        file(good.with("input_mask", filled(safetensors.I8, zero, 12, 8))),
		"has 3 rows, fewer than one global batch of 4":                                   file(good.rows(0, 3)),
		"has 0 rows": file(good.rows(0, 0)),
		"is truncated: it has 695 bytes of tensors, and its header describes 696": writeFile(t, whole[:len(whole)-1]),
		"is truncated: it has 50 bytes":                                           writeFile(t, whole[:50]),
		"is empty":                                                                writeFile(t, nil),
		"is an HDF5 file":                                                         writeFile(t, []byte("\x89HDF\r\n\x1a\n and so on")),
		"is a Git LFS pointer":                                                    writeFile(t, []byte("version https://git-lfs.github.com/spec/v1\n")),
		"is not a safetensors file":                                               writeFile(t, []byte("input_ids,labels\n1,2\n")),
		"it holds part_0.hdf5 and 1 more":                                         writeFolder(t, map[string][]byte{"part_0.hdf5": nil, "part_1.hdf5": nil}),
		"b.safetensors in train.data.path":                                        writeFolder(t, map[string][]byte{"a.safetensors": whole, "b.safetensors": whole[:500]}),
	} {
		newTrial(t, tinyBERT+", steps: 1", "train.data.path="+path).fail(spec.CauseBadInput, "train.data.path ("+path+")", want)
	}
	newTrial(t, tinyBERT, "train.data.path=/no/such/file").fail(spec.CauseMissingPath, "/no/such/file")
	newTrial(t, tinyBERT, "train.data.path="+file(good), "train.config.max_position_embeddings=7").fail(spec.CauseBadInput, "rows of 8 tokens", "max_position_embeddings is 7")
	newTrial(t, tinyBERT, "train.data.sequence_length=17").fail(spec.CauseBadInput, "train.data.sequence_length gives rows of 17")
	newTrial(t, tinyBERT, "train.eval.path="+file(good)).fail(spec.CauseBadInput, "train.eval.path", "[12, 8], and the model needs [N, 16]")
	newTrial(t, tinyBERT, "train.data.path="+file(good), "train.eval.path="+file(good.rows(0, 0))).fail(spec.CauseBadInput, "train.eval.path", "has no rows")
}

func TestBadWeightsAndConfigsAreNamedOnEveryRank(t *testing.T) {
	saved := newTrial(t, tinyBERT+", steps: 1").succeed().model
	init := "train.init=" + writeFile(t, saved)
	for want, settings := range map[string][]string{
		`has no tensor "bert.encoder.layer.2.attention.self.query.weight"`:   {init, "train.config.num_hidden_layers=3"},
		`word_embeddings.weight" with shape [67, 16], and the model needs [`: {init, "train.config.vocab_size=68"},
		"is truncated":                         {"train.init=" + writeFile(t, saved[:len(saved)/2])},
		"is a folder":                          {"train.init=" + t.TempDir()},
		"hidden_size \"wide\" is not a whole":  {"train.config=" + writeFile(t, []byte(`{"hidden_size": "wide"}`))},
		"is not a config for bert: it is not ": {"train.config=" + writeFile(t, []byte("[1, 2]"))},
	} {
		tr := newTrial(t, tinyBERT, append(settings, ranks(2), stage(3))...)
		tr.fail(spec.CauseBadInput, want)
		if slices.Contains(tr.run().errs, nil) {
			t.Errorf("one rank did not see that the file %s", want)
		}
	}
}

func TestRowsPastThoseCheckedAtTheStartAreCheckedAsTheyAreRead(t *testing.T) {
	const rows = 20000
	set := tensors{"inputs": filled(safetensors.F16, func(int) int { return 1 }, rows, 5), "labels": filled(safetensors.U8, func(int) int { return 1 }, rows)}
	path := writeFile(t, set.poke("labels", rows-1, 2).encode(t))
	cause := newTrial(t, tinyMLP+", batch_size: 5000, data: {shuffle: false}", "train.data.path="+path).fail(spec.CauseBadInput, `has 2 in row 19999 of "labels"`)
	if *cause.Step != 4 {
		t.Errorf("it was found at step %d", *cause.Step)
	}
}

// truncating is a log that cuts a file short when training begins.
type truncating struct{ path string }

func (l truncating) Write(p []byte) (int, error) { return len(p), os.Truncate(l.path, 600) }

func TestFileThatShrinksDuringTheRunIsNamed(t *testing.T) {
	path := writeFile(t, text(safetensors.I64, 100).encode(t))
	s := newTrial(t, tinyBERT, "train.data.path="+path).sessions()[0]
	s.Log = truncating{path: path}
	if err := Run(t.Context(), s); err == nil || !strings.Contains(err.Error(), "was truncated while the run was reading it") {
		t.Errorf("the run ended with %v", err)
	}
}

func TestModelTooLargeForTheDeviceIsRefusedBeforeAnythingIsTaken(t *testing.T) {
	const giant = "model: bert, config: {hidden_size: 65536, num_hidden_layers: 1024, vocab_size: 16777216}"
	newTrial(t, giant).fail(spec.CauseHostOOM, "too large for the device", "bert with 53", "at zero 0", "train.zero: 3")
	newTrial(t, giant, ranks(2), stage(3)).fail(spec.CauseHostOOM, "2 ranks share the node's")
	newTrial(t, "model: bert, config: {max_position_embeddings: 65536}, data: {sequence_length: 65536}, batch_size: 1048576").
		fail(spec.CauseHostOOM, "to work on 1048576 rows", "Lower train.batch_size")
	newTrial(t, "model: resnet18, data: {image_size: 4096}, batch_size: 1048576").fail(spec.CauseHostOOM, "Lower train.batch_size")
}

func TestCIFARFilesAreReadAsNormalisedImages(t *testing.T) {
	records := func(count int) (file []byte) {
		for i := range count {
			file = append(append(file, byte(i%10)), bytes.Repeat([]byte{byte(i), 0, 255, 128}, 768)...)
		}
		return file
	}
	folder := writeFolder(t, map[string][]byte{
		"data_batch_1.bin": records(5), "data_batch_2.bin": records(7), "test_batch.bin": records(3), "batches.meta.txt": []byte("airplane\n"),
	})
	const train = "model: resnet18, config: {width: 2}, batch_size: 4, steps: 1"
	tr := newTrial(t, train, "train.data.path="+folder, "train.eval.path="+folder)
	in := must(openInputs(tr.sessions()[0].Job, tr.spec.Train))(t)
	defer in.close()
	row := data.NewRow(in.train.Columns())
	if err := in.train.Read(row, 11); err != nil || in.train.Rows() != 12 || in.eval.Rows() != 3 || row.Ints(1)[0] != 6 {
		t.Fatalf("%v, with %d and %d rows and the label %d", err, in.train.Rows(), in.eval.Rows(), row.Ints(1)[0])
	}
	for i, want := range map[int]float64{0: (6.0/255 - 0.4914) / 0.2470, 1025: -0.4822 / 0.2435, 3070: (1 - 0.4465) / 0.2616} {
		if got := float64(row.Floats(0)[i]); math.Abs(got-want) > 1e-5 {
			t.Errorf("element %d is %g, want %g", i, got, want)
		}
	}
	tr.succeed()
	newTrial(t, train, "train.data.path="+folder, "train.batch_size=1").fail(spec.CauseBadInput, "one value to normalise")
	newTrial(t, train, "train.data.path="+writeFile(t, records(5)[:10000])).fail(spec.CauseBadInput, "is truncated", "3073-byte records")
	newTrial(t, train, "train.data.path="+writeFile(t, records(5)), "train.config.num_classes=4").fail(spec.CauseBadInput, `has 4 in row 4 of "labels"`)
}
