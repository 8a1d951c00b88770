package train

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"ringside/internal/oracle"
	"ringside/rank/device"
	"ringside/rank/session"
	"ringside/spec"
)

// dying is a device that fails for good as soon as a file exists, once it has taken a few more batches.
type dying struct {
	device.Device
	after   string
	batches int
}

var errDied = errors.New("the device died")

func (d *dying) Upload(dst device.Buffer, src []byte) {
	if _, err := os.Stat(d.after); err == nil {
		d.batches--
	}
	d.Device.Upload(dst, src)
}

func (d *dying) Download(ctx context.Context, dst []byte, src device.Buffer) error {
	if d.batches < 0 {
		return errDied
	}
	return d.Device.Download(ctx, dst, src)
}

// interrupt runs a trial's first attempt until a little after its first checkpoint, and returns the run's folder.
func (tr *trial) interrupt() string {
	tr.t.Helper()
	tr.spec.Train.CheckpointDir = tr.t.TempDir()
	folder := filepath.Join(tr.spec.Train.CheckpointDir, "7")
	tr.prepare = func(s *session.Session) { s.Device = &dying{s.Device, filepath.Join(folder, "latest"), 2} }
	if o := tr.run(); !errors.Is(o.err, errDied) {
		tr.t.Fatalf("the first attempt ended with %v", o.err)
	}
	tr.prepare = nil
	tr.attempt = 2
	return folder
}

func TestResumedRunEndsWithTheSameBits(t *testing.T) {
	skipLong(t)
	for _, train := range []string{
		tinyMLP + ", optimizer: {name: sgd}",
		tinyResNet + ", optimizer: {name: sgd, momentum: 0.9}, schedule: {name: warmup_cosine}, eval: {every_samples: 100}",
		tinyClassifier + ", precision: bf16, optimizer: {name: adamw}, grad_accumulation: 2",
		tinyBERT + ", precision: fp16, loss_scale: {initial: 262144, interval: 2, hysteresis: 2}, optimizer: {name: lamb}, exchange_padding: true",
	} {
		for zero := range 4 {
			settings := []string{ranks(3), stage(zero), "train.steps=11"}
			whole := newTrial(t, train, settings...).succeed()
			tr := newTrial(t, train+", checkpoint_every: 5", settings...)
			tr.interrupt()
			resumed := tr.succeed()
			wantText(t, resumed.log, "resuming from the checkpoint of step 5")
			if !slices.Equal(resumed.model, whole.model) {
				t.Errorf("%s at zero %d: the models differ", train, zero)
			}
			for _, name := range []string{spec.SeriesLoss, spec.SeriesLossScale, spec.SeriesSkippedSteps} {
				if !slices.Equal(resumed.series[name], whole.series[name][5:]) {
					t.Errorf("%s at zero %d: %s is %v, want the end of %v", train, zero, name, resumed.series[name], whole.series[name])
				}
			}
		}
	}
}

func TestBitsDoNotDependOnWhichRanksShareANode(t *testing.T) {
	// Its gradients are more than the host transport moves at once.
	const train = "model: bert_classifier, config: {vocab_size: 64, hidden_size: 128}, batch_size: 1, steps: 2"
	for _, zero := range []int{0, 2} {
		if !slices.Equal(newTrial(t, train, ranks(3), stage(zero)).succeed().model, newTrial(t, train, "nodes=3", stage(zero)).succeed().model) {
			t.Errorf("at zero %d the models differ", zero)
		}
	}
}

func TestCheckpointResumesOnOtherRanksAndStages(t *testing.T) {
	o := oracle.Load(t, oracle.BERT)
	run := must(os.ReadFile(o.SpecFile))(t)
	first := trialOf(t, run, append(o.Split(2, 2), stage(3), "train.checkpoint_every=9")...)
	first.dir = o.Dir
	folder := first.interrupt()
	for _, settings := range [][]string{
		append(o.Split(1, 1), "train.resume="+folder),
		append(o.Split(2, 1), "train.resume="+filepath.Join(folder, "step-9.attempt-1")),
		append(o.Split(2, 4), stage(1), "train.bucket_size=30K", "train.resume=7", "train.checkpoint_dir="+filepath.Dir(folder)),
	} {
		tr := trialOf(t, run, settings...)
		tr.dir = o.Dir
		got := tr.succeed()
		if e := must(o.UpdateError(got.model))(t); !(e < 2e-3) || len(got.values(spec.SeriesLoss)) != 7 {
			t.Errorf("%v: the update error is %g after %d steps", settings, e, len(got.values(spec.SeriesLoss)))
		}
	}
}

func TestOnlyTheNewestCheckpointIsKeptAndAFinishedRunCanGoOn(t *testing.T) {
	shared := t.TempDir()
	newTrial(t, tinyMLP+", steps: 7, checkpoint_every: 2, checkpoint_dir: "+shared, ranks(2)).succeed()
	if kept := must(filepath.Glob(shared + "/7/*"))(t); !slices.Equal(kept, []string{shared + "/7/latest", shared + "/7/step-7.attempt-1"}) {
		t.Errorf("the folder holds %v", kept)
	}
	if longer := newTrial(t, tinyMLP+", steps: 9, resume: "+shared+"/7", ranks(2)).succeed(); !slices.Equal(longer.model, newTrial(t, tinyMLP+", steps: 9", ranks(2)).succeed().model) {
		t.Error("going on gave another model")
	}
}

func TestReplacedAttemptCannotPublish(t *testing.T) {
	tr := newTrial(t, tinyMLP+", steps: 2, checkpoint_every: 2, checkpoint_dir: "+t.TempDir())
	tr.attempt = 2
	tr.succeed()
	tr.attempt = 1
	if tr.run().err == nil {
		t.Error("attempt 1 published after attempt 2")
	}
}

func TestBadCheckpointsAreNamed(t *testing.T) {
	saved := func(change func(folder string) error) string {
		shared := t.TempDir()
		newTrial(t, tinyClassifier+", steps: 3, checkpoint_every: 3, checkpoint_dir: "+shared, ranks(2)).succeed()
		if err := change(shared + "/7/step-3.attempt-1/"); err != nil {
			t.Fatal(err)
		}
		return "train.resume=" + shared + "/7"
	}
	good := saved(func(string) error { return nil })
	for want, settings := range map[string][]string{
		"which has no checkpoint":            {"train.resume=" + t.TempDir()},
		"has no rank-00001.f32":              {saved(func(f string) error { return os.Remove(f + "rank-00001.f32") })},
		"rank-00001.f32 that is truncated":   {saved(func(f string) error { return os.Truncate(f+"rank-00001.f32", 1000) })},
		"manifest.json that is truncated":    {saved(func(f string) error { return os.Truncate(f+"manifest.json", 100) })},
		"which has no manifest.json":         {saved(os.RemoveAll)},
		"does not match its checksum":        {saved(func(f string) error { return os.WriteFile(f+"rank-00000.f32", make([]byte, 1<<20), 0o644) })},
		"word_embeddings.weight [1000 8] wh": {good, "train.config.vocab_size=999"},
		"is of the optimizer adam":           {good, "train.optimizer.name=lamb"},
		"train.steps is 2":                   {good, "train.steps=2"},
		"checkpoint_dir cannot take":         {"train.checkpoint_every=100", "train.checkpoint_dir=/dev/null/x"},
	} {
		newTrial(t, tinyClassifier, settings...).fail(spec.CauseBadInput, want)
	}
}

func TestFolderThatIsNotSharedIsNoticed(t *testing.T) {
	tr := newTrial(t, tinyMLP+", checkpoint_every: 1", ranks(2))
	tr.prepare = func(s *session.Session) {
		own := *s.Job.Spec.Train
		own.CheckpointDir = t.TempDir()
		s.Job.Spec.Train = &own
	}
	tr.fail(spec.CauseBadInput, "is not shared")
}
