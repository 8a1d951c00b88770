package tfevents

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	tb "ringside/formats/tfevents/tfeventstest"
	"ringside/wire"
)

const fileName = "events.out.tfevents.1700000000.host.400.0"

func ignore(wire.Logged) {}

func section(records ...[]byte) *io.SectionReader {
	data := slices.Concat(records...)
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// words gives each of a record's values as STEP:NAME, with its label if it has one.
func words(record wire.Logged) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(record.Values)) {
		list = append(list, strings.TrimSpace(fmt.Sprintf("%d:%s %s", *record.Step, name, record.Label)))
	}
	return list
}

func readSaved(t *testing.T, files ...SavedFile) (got []string) {
	t.Helper()
	damaged, torn, err := ReadSaved(files, func(record wire.Logged) { got = append(got, words(record)...) })
	if err != nil {
		t.Fatal(err)
	}
	for _, problem := range slices.Concat(torn, damaged) {
		got = append(got, problem.Message)
	}
	return got
}

func TestFoldersNameASeriesOnlyWhereTheyTellItApart(t *testing.T) {
	// Each file is FOLDER TAG NAME, or only a folder whose file has no scalars.
	for name, files := range map[string][]string{
		"PyTorch's default":        {"runs/Dec31_10-00-00_host loss loss"},
		"Lightning":                {"lightning_logs/version_3 train_loss train_loss"},
		"a folder of any name":     {"out/resnet50 acc/top1 acc/top1"},
		"a trial run":              {"runs/test loss loss"},
		"the top folder":           {". loss loss"},
		"Keras":                    {"logs/fit/20240101-120000/train epoch_loss train/epoch_loss", "logs/fit/20240101-120000/validation epoch_loss validation/epoch_loss"},
		"Keras, before validation": {"logs/train epoch_loss train/epoch_loss"},
		"a timestamp at the end":   {"logs/train/2024-01-01T12:00 loss train/loss", "logs/test/2024-01-01T12:00 loss test/loss"},
		"Hydra":                    {"outputs/2024-01-01/12-00-00/gen loss gen/loss", "outputs/2024-01-01/12-00-01/disc loss disc/loss"},
		"an estimator":             {"model loss loss", "model/eval_coco loss eval_coco/loss"},
		"folds":                    {"cv/fold0/train loss fold0/train/loss", "cv/fold0/val loss fold0/val/loss", "cv/fold1/train loss fold1/train/loss"},
		"Ultralytics":              {"runs/detect/train val/box_loss val/box_loss", "runs/detect/train metrics/mAP50 metrics/mAP50"},
		"two loggers":              {"output/runs/Dec31_10-00-00_host train/loss train/loss", "tb_logs reward reward"},
		"PyTorch's add_scalars":    {"runs/a lr lr", "runs/a/acc_top_1 acc/top acc/top/1", "runs/a/loss_train loss loss/train", "runs/a/loss_val loss loss/val"},
		"tensorboardX's":           {".", "data/group/sin data/group data/group/sin", "data/group/cos data/group data/group/cos"},
		"not add_scalars":          {"runs/lr_0.01 lr lr"},
		"beside add_scalars":       {"runs", "runs/acc_a acc acc/a", "fit/train loss train/loss"},
		"add_hparams":              {"runs/a loss loss", "runs/a/1700000000.123456 hparam/best hparam/best"},
		"two trainings":            {"logs/version_0 loss loss", "logs/version_1 loss version_1/loss"},
		"a comma":                  {". top1,top5 top1_top5"},
	} {
		t.Run(name, func(t *testing.T) {
			var saved []SavedFile
			var want []string
			for i, file := range files {
				fields := strings.Fields(file)
				content := tb.Header(time.Unix(int64(i), 0))
				if len(fields) > 1 {
					content = append(content, tb.AddScalar(fields[1], 1, 1)...)
					want = append(want, "1:"+fields[2])
				}
				saved = append(saved, SavedFile{fields[0] + "/" + fileName, section(content)})
			}
			if got := readSaved(t, saved...); !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestAResumedTrainingKeepsItsSeries(t *testing.T) {
	got := readSaved(t,
		SavedFile{"version_10/" + fileName, section(tb.Header(time.Unix(2, 0)), tb.AddScalar("loss", 2, 1))},
		SavedFile{"version_9/" + fileName, section(tb.Header(time.Unix(1, 0)), tb.AddScalar("loss", 1, 1))})
	if want := []string{"1:loss", "2:loss"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFilesThatWereWrittenSideBySideAreNotJoined(t *testing.T) {
	now := time.Now()
	got := readSaved(t,
		SavedFile{fileName + "a", section(tb.Header(now.Add(-2*time.Second)), tb.AddScalar("loss", 1, 1))},
		SavedFile{fileName + "b", section(tb.Header(now.Add(-time.Second)), tb.AddScalar("loss", 1, 2))},
		SavedFile{fileName + "c", section(tb.Header(now.Add(time.Hour)), tb.AddScalar("loss", 1, 3))})
	if want := []string{"1:loss", "1:loss file 2", "1:loss"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRanksShareASeriesWhateverTheirFolders(t *testing.T) {
	var run Run
	var got []string
	files := []*File{run.Add("logs/rank_0/"+fileName, new(0)), run.Add("logs/rank_1/"+fileName, new(1))}
	for i, file := range files {
		content := section(tb.AddScalar("loss", 1, float32(i)))
		for record, err := range run.Read(file, content, content.Size()) {
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, fmt.Sprint(*record.WorldRank, words(record)))
		}
	}
	if want := []string{"0 [1:loss]", "1 [1:loss]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestACopyGivesOnlyWhatItsOriginalLacks(t *testing.T) {
	start := slices.Concat(tb.Header(time.Now()), tb.AddScalar("loss", 1, 1))
	got := readSaved(t, SavedFile{"logs/" + fileName, section(start)}, SavedFile{"backup/" + fileName, section(start, tb.AddScalar("loss", 2, 1))})
	if want := []string{"1:loss", "2:loss"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheValuesOfAStepShareARecordAndNoneIsOverwritten(t *testing.T) {
	var got [][]string
	files := []SavedFile{{Content: section(tb.AddScalar("a", 1, 1), tb.AddScalar("b", 1, 1), tb.AddScalar("a", 1, 2), tb.AddScalar("a", 2, 3))}}
	collect := func(record wire.Logged) { got = append(got, words(record)) }
	_, _, err := ReadSaved(files, collect)
	if err != nil {
		t.Fatal(err)
	}
	if want := "[[1:a 1:b] [1:a] [2:a]]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestAnArchiveGivesItsFilesAndNamesTheDamagedOnes(t *testing.T) {
	record := tb.AddScalar("loss", 1, 1)
	var archive bytes.Buffer
	err := WriteArchive(&archive, []SavedFile{
		{"train/" + fileName, section(tb.Header(time.Unix(1, 0)), record, record[:20])},
		{"notes.txt", section(record)},
		{"eval/" + strings.Repeat("é", 100) + fileName, section([]byte("not a record"), tb.Header(time.Unix(2, 0)), record)},
	})
	if err != nil {
		t.Fatal(err)
	}
	files, err := Open(section(archive.Bytes()))
	if err != nil {
		t.Fatal(err)
	}
	got := readSaved(t, files...)
	if len(got) != 4 || got[0] != "1:train/loss" || got[1] != "1:eval/loss" ||
		!strings.HasPrefix(got[2], `in "train/`+fileName+`", the last record`) || !strings.HasSuffix(got[3], fileName+`", the record at byte 0 has a damaged length`) {
		t.Errorf("got %q", got)
	}
	if _, err := Open(section(archive.Bytes()[:550])); err == nil {
		t.Error("an archive that is cut short was opened")
	}
}

func TestTextIsNotTakenForEventFiles(t *testing.T) {
	for _, text := range []string{"", "loss 1\n", strings.Repeat("step 1 loss 0.5\n", 200), strings.Repeat("\x00", 2000)} {
		if files, err := Open(section([]byte(text))); len(files) > 0 || err != nil {
			t.Errorf("%.20q gave %d files and the error %v", text, len(files), err)
		}
	}
}

func TestAFilesNameSaysWhoWroteIt(t *testing.T) {
	const start = "events.out.tfevents.1700000000."
	for rest, want := range map[string]string{
		"gpu-1.lab.4321.0":    "4321 true true",
		"gpu-1.lab.4321.0.v2": "4321 true true",
		"gpu-1.lab":           "0 true true",
		"gpu-1.lab_suffix":    "0 true true",
		"gpu-1.lab2.4321.0":   "0 false true",
		"3f2a9c01b7de.1.0":    "0 false false",
	} {
		writer := WriterOf(start + rest)
		pid, on := writer.On("gpu-1.lab")
		if got := fmt.Sprint(pid, on, writer.NamesMachine()); got != want {
			t.Errorf("%s gave %s, want %s", rest, got, want)
		}
	}
	for name, want := range map[string]bool{fileName: true, "run.tfevents": true, "." + fileName + ".Xy12": false, fileName + ".gz": false, "read_tfevents.py": false} {
		if got := IsFileName(name); got != want {
			t.Errorf("IsFileName(%q) is %v", name, got)
		}
	}
}
