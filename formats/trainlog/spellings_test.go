package trainlog

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ringside/spec"
)

// example is a log, and all its series as [chart] words them.
type example struct{ name, log, want string }

func checkExamples(t *testing.T, examples []example) {
	t.Helper()
	for _, e := range examples {
		if got := chart(t, e.log); got != e.want {
			t.Errorf("%s:\n got %s\nwant %s", e.name, got, e.want)
		}
	}
}

// chart words the series of a log in the order of their names. Each has the points of its best source, and the first for each step.
func chart(t *testing.T, log string) string {
	t.Helper()
	type curve struct {
		place int
		last  int64
		text  string
	}
	curves := map[string]*curve{}
	feed(t, strings.NewReader(log), nil, func(name string, source spec.Source, p spec.Point) {
		place := slices.Index(spec.Sources, source)
		if curves[name] == nil || place < curves[name].place {
			curves[name] = &curve{place: place, last: -1, text: name}
		}
		if c := curves[name]; place == c.place && p.Step > c.last {
			c.last = p.Step
			c.text += fmt.Sprintf(" %d:%v", p.Step, float64(p.Value))
		}
	})
	var texts []string
	for _, c := range curves {
		texts = append(texts, c.text)
	}
	slices.Sort(texts)
	return strings.Join(texts, "; ")
}

func TestEveryNamedNumberOfAStepIsASeries(t *testing.T) {
	checkExamples(t, []example{
		{"separators", "step 3 loss 0.5 acc: 0.9, entropy=2 | Top-1 70% | Acc@5 91.5 | mean reward -3",
			"acc 3:0.9; acc@5 3:91.5; entropy 3:2; loss 3:0.5; mean_reward 3:-3; top-1 3:70"},
		{"units", "step 3 loss 1 | 5,100 tokens/s | mem 3.5GiB | seen 1.5M | ips: 60 imgs/sec | tok/s 7",
			"ips 3:60; loss 3:1; mem 3:3.5; seen 3:1.5e+06; tok/s 3:7; tokens/s 3:5100"},
		{"a share", "step 3 loss 1 accuracy: 90/100 (90%)", "accuracy 3:0.9; loss 3:1"},
		{"no loss", "step 1 reward 0.5\nstep 2 reward 0.7", "reward 1:0.5 2:0.7"},
		{"no loss and no step", "reward: 0.5\nscore: 1\nreward: 0.7\nscore: 2\nreward: 0.8\nscore: 3", "reward 1:0.5 2:0.7 3:0.8; score 1:1 2:2 3:3"},
		{"an unknown name, once it comes again", "step 1 drift=4\nstep 2 drift=4\nstep 3 drift=5 \nstep 3 other=1", "drift 1:4 2:4 3:5"},
		{"a line of its own", "step 1 loss 2\ndrift: 4\nstep 2 loss 1\ndrift: 5", "drift 1:4 2:5; loss 1:2 2:1"},
		{"a name like a host's", "step 1 loss 2 LR 0.1\nf1: 0.5", "f1 1:0.5; loss 1:2; lr 1:0.1"},
		{"an epoch in brackets", "[1/5][50/90] loss_s 3 loss 2\n[2/5][50/90] loss_s 2 loss 1", "loss 50:2 100:1; loss_s 50:3 100:2"},
		{"parts of the loss", "step 1 policy loss 3 value loss 2 total loss 5", "loss 1:5; policy_loss 1:3; total_loss 1:5; value_loss 1:2"},
		{"JSON", `{"step":4,"train/loss":0.5,"eval/acc":0.25,"timestamp":1700000000}`, "eval/acc 4:0.25; loss 4:0.5; train/loss 4:0.5"},
	})
}

func TestTimesIDsAndSettingsAreNoSeries(t *testing.T) {
	twice := func(line string) string {
		return strings.ReplaceAll(line, "#", "1") + "\n" + strings.ReplaceAll(line, "#", "2")
	}
	const onlyLoss = "loss 1:1 2:2"
	checkExamples(t, []example{
		{"times", twice("step # loss # time 0.# eta: 1:10:0# data_time=0.# took # s | fwd 1#ms | elapsed (s): #"), onlyLoss},
		{"ids", twice("rank 0/8 gpu # pid=12# step # loss # seed: # v_num=# version 1.2.#"), onlyLoss},
		{"counters", twice("epoch 0 step #/9 batch # loss # total_steps=9 batch size: 8"), onlyLoss},
		{"glog", twice("I0102 03:04:0#.123456 14# train.py:4#] step # loss #"), onlyLoss},
		{"loguru", twice("2026-01-02 03:04:0#.123 | INFO | __main__:fit:4# - step # loss #"), onlyLoss},
		{"seconds", twice("Train: # step # loss # | timing in s: #.5 | seconds: #.5"), onlyLoss},
		{"DeepSpeed's overflow", twice("step # loss #\n[INFO] [loss_scaler.py:19#:update_scale] OVERFLOW! Skipping step. Attempted loss scale: #, reducing to 1"), onlyLoss},
		{"a checkpoint", twice("step # loss #\nSaving model at step #, loss 9, size_mb: 4.#\nstep #: wrote # files"), onlyLoss},
		{"NCCL", twice("step # loss #\nn1:1#:2# [0] NCCL INFO comm 0x5 rank 0 nranks # cudaDev # busId=#\nNCCL INFO step # Using=#"), onlyLoss},
		{"a warning", twice("step # loss #\nx.py:#: UserWarning: step # has accuracy=0.#"), onlyLoss},
		{"a traceback", twice("step # loss #\n  File \"t.py\", line #, in step\n    loss = 0.5 * x\nValueError: got batch #, score=#"), onlyLoss},
		{"a constant", twice("step # loss #\n  Num examples = 100"), onlyLoss},
		{"arguments", twice("Namespace(step=#, lr=0.#, loss=#)"), ""},
		{"a dictionary of settings", twice("{'batch': #, 'lr': 0.#, 'epochs': 3, 'workers': 8, 'iou': 0.7, 'loss': 1.0}"), ""},
		{"a list of settings", "lr: 0.1\neval_steps: 50\nloss_scale: 8\nreward_scale: 2\nbest_val_loss: inf\nval_ratio: 0.1\ndice_loss: 1", ""},
		{"each rank's copy of one", "steps: 100 lr: 0.1\nsteps: 100 lr: 0.1\ntarget_accuracy=0.9\ntarget_accuracy=0.9", ""},
		{"a download", twice("model.bin: #0%|#   | #.2M/9.1G [00:0#<00:09, 5MB/s]\nshard #/4 speed=#.5"), ""},
	})
}

func TestAnEvaluationsValuesAreKeptApart(t *testing.T) {
	checkExamples(t, []example{
		{"a heading", "step 5 loss 1 acc 0.5\nValidation | loss 2 | acc 0.4", "acc 5:0.5; loss 5:1; val_acc 5:0.4; val_loss 5:2"},
		{"the same names", "Epoch 1\ntrain Loss: 1 Acc: 0.5\nval Loss: 2 Acc: 0.4", "acc 1:0.5; loss 1:1; train_loss 1:1; val_acc 1:0.4; val_loss 1:2"},
		{"before the loss", "step 5 val_loss=2 loss=1", "loss 5:1; val_loss 5:2"},
		{"before training", "val loss 4\nval acc 0.1\nstep 1 loss 3\nval loss 2", "loss 1:3; val_acc 0:0.1; val_loss 0:4 1:2"},
		{"its own batches", "step 50 loss 1\nTest: [1/3] Loss 9\nTest: [3/3] Loss 2\nstep 60 loss 0.5", "loss 50:1 60:0.5; test_loss 50:2"},
		{"its own bar", "step 50 loss 1\nValidating: 100%|#| 3/3 [00:01<00:00, 3it/s, loss=9]\nval loss 2", "loss 50:1; val_loss 50:2"},
		{"steps that start again", "epoch 1 step 9 loss 3\nepoch 2 step 9 loss 2\nepoch 2 step 9 val_loss 4", "loss 9:3 18:2; val_loss 18:4"},
	})
}

func TestAStatedStepBeatsAnyOther(t *testing.T) {
	const stated = "step 1 loss 3\nstep 2 loss 2\n"
	checkExamples(t, []example{
		{"a guess before", "loss: 9\nloss: 8\nloss: 7\n" + stated, "loss 1:3 2:2"},
		{"a guess after", stated + "loss: 9\nstep 3 loss 1", "loss 1:3 2:2 3:1"},
		{"an epoch's summary", stated + "Epoch 1/5 loss 9 acc 0.5\nstep 3 loss 1", "acc 2:0.5; loss 1:3 2:2 3:1"},
		{"a summary among guesses", "loss 3\nloss 2\nEpoch 1 loss 9\nloss 1", "loss 1:3 2:2 3:1"},
		{"a bar that is ahead", "8/80 [00:01, 9it/s, loss=9]\r9/80 [00:01, 9it/s, loss=8]\n" + stated, "loss 1:3 2:2"},
		{"but not one closing remark", "loss 3\nloss 2\nStopped at step 2 with loss 2.5\nStopped at step 2 with loss 2.5", "loss 1:3 2:2"},
		{"a remark that comes again", "loss 9\nloss 8\nAt step 10 loss 3\nloss 7\nAt step 20 loss 2", "loss 10:3 20:2"},
		{"a date", "03/04 12:00:01 [5/9] loss 3\n12:00:02 03/04 [6/9] loss 2", "loss 5:3 6:2"},
		{"a date alone", "03/04 12:00:01 loss 3\n03/04 12:00:02 loss 2", "loss 1:3 2:2"},
		{"a step on the line before", "Step 10\nloss: 3\n=== Step 20 ===\nloss: 2", "loss 10:3 20:2"},
	})
}

func TestAPlaceholderIsNoLossAndANegativeLossIs(t *testing.T) {
	checkExamples(t, []example{
		{"torchtitan", "step: 1  loss: -1.0000  memory: 3GiB(4%)  tps: 5", "memory 1:3; tps 1:5"},
		{"summed over ranks", "step: 1  loss: -4.0000  memory: 3GiB(4%)  wps: 5", "memory 1:3; wps 1:5"},
		{"always -1", "step 1 loss -1.0\nstep 2 loss -1.0\nstep 3 loss -1.0", ""},
		{"beside the real one", "step 1 loss -1\nstep 1 loss 3\nstep 2 loss -1\nstep 2 loss 2\nstep 3 loss -1", "loss 1:3 2:2"},
		{"a start at -1", "step 1 loss -1.0\nstep 2 loss -1.5", "loss 1:-1 2:-1.5"},
		{"an end at -1", "step 1 loss 1\nstep 2 loss -1", "loss 1:1 2:-1"},
		{"a cosine", "step 1 loss -0.9\nstep 2 loss -1.0000\nstep 3 loss -1.0000", "loss 1:-0.9 2:-1 3:-1"},
	})
}

// drawn is tqdm's drawings, from "position/length" and maybe a postfix.
func drawn(title string, drawings ...string) string {
	var text strings.Builder
	for _, d := range drawings {
		count, postfix, _ := strings.Cut(d, " ")
		if postfix != "" {
			postfix = ", " + postfix
		}
		text.WriteString("\r" + title + " 50%|##  | " + count + " [00:01<00:01,  9.00batch/s" + postfix + "]")
	}
	return text.String()
}

func written(line string) string { return "\r          \r" + line + "\n" }

func TestABarsValuesGetTheirSteps(t *testing.T) {
	checkExamples(t, []example{
		{"set and then counted", drawn("", "0/2", "0/2 loss=3", "1/2 loss=3", "1/2 loss=2", "2/2 loss=2"), "loss 1:3 2:2"},
		{"counted and then set", drawn("", "0/2", "1/2", "1/2 loss=3", "2/2 loss=3", "2/2 loss=2"), "loss 1:3 2:2"},
		{"Lightning's epochs",
			drawn("Epoch 0:", "0/2", "1/2", "1/2 v_num=0, loss=4", "2/2 v_num=0, loss=4", "2/2 v_num=0, loss=3") + drawn("Validation DataLoader 0:", "0/2", "2/2") +
				drawn("Epoch 0:", "2/2 v_num=0, loss=3, val_loss=5", "0/2 v_num=0, loss=3, val_loss=5") +
				drawn("Epoch 1:", "0/2 loss=3, val_loss=5", "1/2 loss=3, val_loss=5", "1/2 loss=2, val_loss=5", "2/2 loss=1, val_loss=5", "2/2 loss=1, val_loss=4"),
			"loss 1:4 2:3 3:2 4:1; val_loss 2:5 4:4"},
		{"an epoch's summary", drawn("", "1/2 loss=3", "2/2 loss=2") + "\nEpoch 1 loss 9 acc 0.5\n" + drawn("", "0/2", "1/2 loss=1"), "acc 2:0.5; loss 1:3 2:2 3:1"},
		{"prints between rare drawings", drawn("", "0/9") + "loss 3\nloss 2\nloss 1\n" + drawn("", "3/9") + "loss 0.5\n", "loss 1:3 2:2 3:1 4:0.5"},
		{"Trainer", drawn("", "0/10", "4/10") + written("{'loss': '3', 'epoch': '0.5'}") + drawn("", "5/10") + "\n" + drawn("", "0/2") +
			written("{'eval_loss': '4', 'eval_runtime': '0.1', 'epoch': '0.5'}") + drawn("", "2/2", "5/10", "9/10") + written("{'loss': '2', 'epoch': '1'}") +
			drawn("", "10/10") + written("{'train_runtime': '1', 'train_loss': '2.5', 'epoch': '1'}") + drawn("", "10/10") + "\n  train_loss     =    2.5",
			"eval_loss 5:4; loss 5:3 10:2"},
		{"Trainer with evaluations alone", drawn("", "0/10", "0/2") + written("{'eval_loss': 4, 'epoch': 1}") + drawn("", "2/2", "5/10", "0/2") +
			written("{'eval_loss': 3, 'epoch': 2}") + drawn("", "10/10", "2/2"), "eval_loss 5:4 10:3"},
		{"Trainer with as many batches to evaluate as steps", drawn("", "0/8") + written("{'loss': 3, 'epoch': 0.5}") + drawn("", "4/8", "0/8") +
			written("{'eval_loss': 4, 'epoch': 0.5}") + drawn("", "8/8", "4/8") + written("{'loss': 2, 'epoch': 1}") + drawn("", "8/8", "0/8") +
			written("{'eval_loss': 3, 'epoch': 1}") + drawn("", "8/8", "8/8"), "eval_loss 4:4 8:3; loss 4:3 8:2"},
		{"two Trainers", strings.Repeat(drawn("", "0/8")+written("{'loss': 3, 'epoch': 0.5}")+drawn("", "4/8")+written("{'loss': 2, 'epoch': 1}")+drawn("", "8/8"), 2),
			"loss 4:3 8:2 12:3 16:2"},
		{"Trainer ends after its line", drawn("", "0/10", "4/10") + written("{'loss': 3, 'epoch': 0.5}"), "loss 4:3"},
	})
}

func TestLibrariesSpellings(t *testing.T) {
	checkExamples(t, []example{
		{"mmengine by epochs", `01/02 03:04:05 - mmengine - INFO - Epoch(train)   [1][010/010]  base_lr: 1.0e-03 lr: 2.0e-03  eta: 1 day, 1:10:00  loss: 3.0
01/02 03:04:06 - mmengine - INFO - Epoch(val) [1][2/4]    eta: 0:00:01  time: 0.1  memory: 90
01/02 03:04:07 - mmengine - INFO - Epoch(val) [1][4/4]    coco/bbox_mAP: 0.25  data_time: 0.1  time: 0.2
2026/01/02 03:04:08 - mmengine - INFO - Epoch(train)   [2][010/010]  base_lr: 1.0e-03 lr: 2.0e-03  loss: 2.0`,
			"base_lr 10:0.001 20:0.001; coco/bbox_mAP 10:0.25; loss 10:3 20:2; lr 10:0.002 20:0.002"},
		{"mmengine by iterations", "01/02 03:04:05 - mmengine - INFO - Iter(train) [  50/9000]  loss: 3.0  decode.acc_seg: 60.5\n" +
			"01/02 03:04:06 - mmengine - INFO - Iter(val) [500/500]    aAcc: 70.0  mIoU: 30.0", "decode.acc_seg 50:60.5; loss 50:3; val_aAcc 50:70; val_mIoU 50:30"},
		{"torchtitan's validation", "step: 10  loss:  3.0  grad_norm:  1.5  tps: 1,200  mfu: N/A\nvalidate step: 10  loss:  4.0  tps: 2,400",
			"grad_norm 10:1.5; loss 10:3; tps 10:1200; val_loss 10:4; val_tps 10:2400"},
		{"verl", "step:0 - val-core/gsm8k/reward/mean@1:np.float64(0.25)\nstep:1 - actor/pg_loss:-0.5 - timing_s/gen:3.1 - training/epoch:0 - perf/throughput:90",
			"actor/pg_loss 1:-0.5; loss 1:-0.5; perf/throughput 1:90; val-core/gsm8k/reward/mean@1 0:0.25"},
		{"OLMo", "INFO [olmo.train:816, rank=0] [step=2/90]\n    optim/total_grad_norm=1,004.5\n    train/CrossEntropyLoss=3\n    System/Peak GPU Memory (MB)=42,133\n" +
			"INFO [olmo.train:816, rank=0] c4\n    eval/c4/Perplexity=59.5",
			"System/Peak GPU Memory 2:42133; eval/c4/Perplexity 2:59.5; grad_norm 2:1004.5; loss 2:3; optim/total_grad_norm 2:1004.5; train/CrossEntropyLoss 2:3"},
		{"OLMo-core", "INFO [console_logger:68] [step=100/2000,epoch=1,eta=5h11m]\n    train/CE loss=6\n    train/PPL=511.5",
			"loss 100:6; train/CE loss 100:6; train/PPL 100:511.5"},
		{"Composer by epochs", "[epoch=1][batch=5/5]:\n\t Train time/batch: 4\n\t Train loss/train/total: 3\n[Eval batch=1/2] Eval on eval data\n" +
			"[Eval batch=2/2] Eval on eval data:\n\t Eval metrics/eval/Accuracy: 0.5\n[epoch=2][batch=5/5]:\n\t Train loss/train/total: 2",
			"loss 5:3 10:2; loss/train/total 5:3 10:2; metrics/eval/Accuracy 5:0.5"},
		{"LLaMA-Factory", `{"current_steps": 10, "total_steps": 90, "loss": 3, "eval_loss": null, "lr": 0.1, "epoch": 0.5, "percentage": 11.1, "throughput": 70.5}
{"current_steps": 10, "total_steps": 90, "loss": null, "eval_loss": 4, "epoch": 0.5, "percentage": 11.1, "elapsed_time": "0:01:10"}`,
			"eval_loss 10:4; loss 10:3; lr 10:0.1; throughput 10:70.5"},
		{"ms-swift", "{'loss': 3, 'epoch': 0.1, 'global_step/max_steps': '5/90', 'percentage': '5.56%', 'remaining_time': '1m 5s'}", "loss 5:3"},
		{"Ultralytics", `      Epoch    GPU_mem   seg_loss       Size
        1/9      2.50G          3        640: 50% ━━━─── 1/2 2.1it/s 1:05<9.6s
        1/9      2.50G          2        640: 100% ━━━━━━ 2/2 0.3s
      Class     Images  Instances      Box(P   mAP50-95)     Mask(P   mAP50-95): 100% ━━━━━━ 1/1 26.9it/s 0.0s
        all          5          5        0.5        0.25        0.4        0.2
        cat          5          5        0.9         0.9        0.9        0.9`,
			"GPU_mem 1:2.5; Mask/P 1:0.4; Mask/mAP50-95 1:0.2; P 1:0.5; mAP50-95 1:0.25; seg_loss 1:2"},
		{"a table of steps", "| step | loss | acc |\n| 10 | 3 | 0.5 |\n| 20 | 2 | 0.75 |", "acc 10:0.5 20:0.75; loss 10:3 20:2"},
		{"Megatron", " iteration 10/ 90 | elapsed time per iteration (ms): 87.0 | throughput per GPU (TFLOP/s/GPU): 150.5 | lm loss: 3.0E+00 | number of nan iterations: 0 |\n" +
			" validation loss at iteration 10 | lm loss value: 4.0E+00 | lm loss PPL: 5.5E+01 |",
			"elapsed_time_per_iteration_ms 10:87; lm_loss 10:3; loss 10:3; number_of_nan_iterations 10:0; throughput_per_GPU 10:150.5; val_lm_loss_PPL 10:55; val_lm_loss_value 10:4"},
		{"MLPerf's evaluations within an epoch", `:::MLLOG {"key": "eval_accuracy", "value": 0.25, "metadata": {"epoch_num": 1}}
:::MLLOG {"key": "eval_accuracy", "value": 0.25, "metadata": {"epoch_num": 1}}
:::MLLOG {"key": "eval_accuracy", "value": 0.5, "metadata": {"epoch_num": 1}}
:::MLLOG {"key": "tracked_stats", "value": {"time": 0.1, "loss": 3}, "metadata": {"step": 7}}`, "eval_accuracy 1:0.25 2:0.5; loss 7:3"},
		{"Keras 3", "Epoch 1/2\n9/9 ━━━━ 2s 1ms/step - accuracy: 0.5 - loss: 3 - val_accuracy: 0.25 - val_loss: 4",
			"accuracy 9:0.5; loss 9:3; val_accuracy 9:0.25; val_loss 9:4"},
	})
}

func TestAnExtraPatternIsReadBesideTheSpellings(t *testing.T) {
	pattern := regexp.MustCompile(`won (?P<wins>\d+)(?: by (?P<step>\d+))?`)
	var r Reader
	var got []string
	for _, line := range []string{"step 5 loss 3", "won 2", "won 4 by 8", "step 6 loss 2"} {
		r.LineWithExtra([]byte(line), pattern, func(name string, source spec.Source, p spec.Point) {
			got = append(got, fmt.Sprint(name, p, source))
		})
	}
	if want := "loss{5 3}printed wins{5 2}pattern wins{8 4}pattern loss{6 2}printed"; strings.Join(got, " ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
