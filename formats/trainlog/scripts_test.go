package trainlog

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnEvaluationsLossStaysOutOfTheTrainingLoss(t *testing.T) {
	checkExamples(t, []example{
		{"a split that comes last", `{"step": 1, "loss": 3, "split": "train"}` + "\n" + `{"step": 2, "loss": NaN, "acc": 0.5, "split": "val"}`,
			"loss 1:3; val_acc 2:0.5; val_loss 2:NaN"},
		{"a tag at the end", "epoch 1 loss 3 (train)\nepoch 1 loss 4 (val)\nepoch 2 loss 2 (train)\nepoch 2 loss 5 [test]", "loss 1:3 2:2; test_loss 2:5; val_loss 1:4"},
		{"but not another number's tag", "step 1 loss 3 (train) 4 (val)\nstep 2 loss 2 | 5 (val)", "loss 1:3 2:2"},
		{"training after it", `{"step": 1, "val": {"loss": 4}, "train": {"loss": 3}}`, "loss 1:3; val_loss 1:4"},
		{"an evaluation of training's data", "step 1 loss 3\nEval on train set: loss 4", "eval_loss 1:4; loss 1:3"},
		{"its accuracy before training's", "Epoch 1 | Val loss: 4, acc: 0.25 | Train loss: 3, acc: 0.5", "acc 1:0.5; loss 1:3; train_loss 1:3; val_acc 1:0.25; val_loss 1:4"},
		{"two sets", "Epoch 1 [valid] loss 4 [test] loss 5", "test_loss 1:5; val_loss 1:4"},
		{"a section", "Epoch 1\nTrain:\n  loss: 3\nValidation:\n  loss: nan\n  acc: 0.5\nEpoch 2\nTrain:\n  loss: 2", "loss 1:3 2:2; val_acc 1:0.5; val_loss 1:NaN"},
		{"a section with no loss", "Validation\n  acc: 0.5\nTraining\n  loss: 3", "loss 1:3; val_acc 0:0.5"},
		{"a section's end", "  loss: 3\nValidation\n  loss: 4\n  loss: 2\nEvaluating...\nloss: 1", "loss 1:3 2:2 3:1; val_loss 1:4"},
		{"PyTorch's quickstart", "loss: 3  [64/900]\nTest Error: \n Accuracy: 45.5%, Avg loss: 4 ", "loss 64:3; test_accuracy 64:45.5; test_avg_loss 64:4"},
		{"a summary after its batches", "Epoch: [0] [50/90] loss: 3 Acc@1 9\nTest: [32/33] loss: 9 (8)\nTest: Total time: 0:00:09\n* Acc@1 20.5 loss 4",
			"acc@1 50:9; loss 50:3; test_acc@1 50:20.5; test_loss 50:4"},
		{"the mean beside its last batch", "Train: 0 [50/90] Loss: 3 (7)\nTest: [ 12/12]  Loss:  0.25 ( 0.75)  Acc@1: 99.5 (53.5)", "loss 50:3; test_acc@1 50:53.5; test_loss 50:0.75"},
		{"Keras's evaluate", "Epoch 1/2\n9/9 - 1s - loss: 3 - 2ms/step\nEpoch 2/2\n9/9 - 1s - loss: 2 - 2ms/step\n1/4 [..] - ETA: 1s - loss: 9\n4/4 [==] - 0s 2ms/step - loss: 4",
			"eval_loss 18:4; loss 9:3 18:2"},
		{"but not its next fit", "Epoch 1/1\n9/9 - 1s - loss: 3 - 2ms/step\nEpoch 1/1\n4/4 - 1s - loss: 2 - 2ms/step", "loss 9:3 13:2"},
		{"sections under a step", "Step 10\nTraining metrics\n  loss: 3\nValidation metrics\n  loss: 4", "loss 10:3; val_loss 10:4"},
		{"other words", "step 1 loss 3\nstep 2 Vali Loss 4\nstep 3 held-out loss 5\nCV Batch 4 loss 6", "eval_loss 4:6; held-out_loss 3:5; loss 1:3; vali_loss 2:4"},
		{"a counter of its own", "step 50 loss 3\nval_step 1 loss nan\neval_iter: 2 loss: 8\nval_epoch 1 loss 4", "loss 50:3; val_loss 50:4"},
		{"a flag that is off", `{"step": 1, "eval": false, "loss": 3}` + "\nstep 2 | val: n/a | loss 2", "loss 1:3 2:2"},
		{"batches that are counted first", "[50/50] loss 3\n[1/2] Val loss 9\n[2/2] Val loss 8\nVal loss 4", "loss 50:3; val_loss 50:4"},
		{"a last batch with no summary", "[50/50] loss 3\nVal [2/2] loss 8\n[10/50] loss 2\nVal [2/2] loss 7", "loss 50:3 60:2; val_loss 50:8 60:7"},
		{"training's own count", "step 10/90 loss 3\nEval step 10/90 loss 4\nEval step 20/90 loss 5", "eval_loss 10:4 20:5; loss 10:3"},
		{"a learning rate at its count", "train iter 5 lr 0.5 loss 3\nval iter 900 lr 0.5\ntrain iter 6 lr 0.25 loss 2", "loss 5:3 6:2; lr 5:0.5 6:0.25"},
		{"early stopping", "step 1 loss 3\nValidation loss decreased (inf --> 0.7).", "loss 1:3"},
	})
}

func TestTheLossCurveHasOneOfSeveralLosses(t *testing.T) {
	checkExamples(t, []example{
		{"an epoch's mean with its step", "epoch 1 step 1 loss 3\nepoch 1 step 2 loss 2\nEpoch 1 done, step 3, avg loss 9\nepoch 2 step 4 loss 1", "avg_loss 3:9; loss 1:3 2:2 4:1"},
		{"a mean with no step", "loss 3\nloss 2\nAverage loss: 9\nloss 1", "average_loss 2:9; loss 1:3 2:2 3:1"},
		{"a part on its own line", "loss 3\nrecon loss 9\nloss 2\nrecon loss 8", "loss 1:3 2:2; recon_loss 1:9 2:8"},
		{"many parts", "loss 3\nx loss 9\ny loss 8\nw loss 7\nloss 2", "loss 1:3 2:2; w_loss 1:7; x_loss 1:9; y_loss 1:8"},
		{"a part that comes first", "step 1 loss 3\nstep 2 critic loss 9\nstep 2 loss 2", "critic_loss 2:9; loss 1:3 2:2"},
		{"nanoGPT's estimate", "iter 1: loss 3\nstep 2: train loss 9, val loss 8\niter 2: loss 2", "loss 1:3 2:2; train_loss 2:9; val_loss 2:8"},
		{"a better name that does not come again", "step 0 loss 9\nstep 1 ce loss 4\nstep 2 ce loss 3\nstep 3 ce loss 2\nstep 4 ce loss 1",
			"ce_loss 1:4 2:3 3:2 4:1; loss 0:9 3:2 4:1"},
	})
}

func TestALossIsReadWhateverSurroundsIt(t *testing.T) {
	checkExamples(t, []example{
		{"NumPy's exponent", "step 1 loss np.float32(1.e-05)\nstep 2 loss [2.e+01]", "loss 1:1e-05 2:20"},
		{"a tensor of one element", "step 1 loss tensor([3.5])\nstep 2 loss array([nan])", "loss 1:3.5 2:NaN"},
		{"TensorFlow's tensor", "step 1 loss tf.Tensor(3.5, shape=(), dtype=float32)", "loss 1:3.5"},
		{"other marks", "Step #5 loss -> 3\nstep 6 loss => 2\nstep 7 loss：1", "loss 5:3 6:2 7:1"},
		{"other names", "itr 5 avr_loss=3\niters: 6, trainLoss=2\nep 1 batch_idx 7 loss 1", "avr_loss 5:3; loss 5:3 6:2 7:1; trainLoss 6:2"},
		{"a remark before it", "step 1 (model saved) loss 3\nstep 2 | loaded 4 shards | loss nan", "loss 1:3 2:NaN"},
		{"an exception about a NaN", "loss 3\nValueError: loss 5 is too high\nValueError: Loss is nan, stopping", "loss 1:3 2:NaN"},
		{"settings beside it", "batch_size=8 world_size=2 loss=3\nbatch_size=8 world_size=2 loss=2\nbatch_size=8 world_size=2 loss=2", "loss 1:3 2:2 3:2"},
		{"settings beside a NaN", "batch_size=8 world_size=2 loss=nan", "loss 1:NaN"},
		{"a rate with no name", "step 1 loss 3, 14.5/s/gpu LR: 0.5", "loss 1:3; lr 1:0.5"},
	})
}

func TestValuesOnLinesWithNoLoss(t *testing.T) {
	checkExamples(t, []example{
		{"one gradient norm", "step 3 grad_norm: 5", "grad_norm 3:5"},
		{"words that are also results", "step 1 loss 3\n    return 0\nMap 3\nscore shape 3", "loss 1:3"},
		{"a whole result that comes again", "step 1 loss 3\nscore 7\nstep 2 loss 2\nscore 9", "loss 1:3 2:2; score 1:7 2:9"},
		{"stamps and codes", "step 1 loss 3 ts=1700000000.5 status=200", "loss 1:3"},
		{"COCO", `step 5 loss 3
 Average Precision  (AP) @[ IoU=0.50:0.95 | area=   all | maxDets=100 ] = 0.25
 Average Precision  (AP) @[ IoU=0.50      | area=   all | maxDets=100 ] = 0.5
 Average Precision  (AP) @[ IoU=0.50:0.95 | area= small | maxDets=100 ] = 0.125
 Average Precision  (AP) @[ IoU=0.50:0.95 | area= large | maxDets=100 ] = -1.000
 Average Recall     (AR) @[ IoU=0.50:0.95 | area=   all | maxDets= 10 ] = 0.75`, "AP 5:0.25; AP50 5:0.5; AP_small 5:0.125; AR@10 5:0.75; loss 5:3"},
	})
}

func TestManyLinesOfOneValueAllBecomeSeries(t *testing.T) {
	const names, steps = 3 * mostCandidates, 9
	var log strings.Builder
	for step := 1; step <= steps; step++ {
		fmt.Fprintf(&log, "step %d loss 1\n", step)
		for name := range names {
			fmt.Fprintf(&log, "term_%d: 0.%d\n", name, step)
		}
	}
	if got := strings.Count(chart(t, log.String()), " 9:0.9"); got != names {
		t.Errorf("got %d series with the last step, want %d", got, names)
	}
}

func TestAStepsDurationIsASeries(t *testing.T) {
	checkExamples(t, []example{
		{"with no unit", "step 1 step_time: 0.5 data_time: 0.1\nstep 2 step_time: 0.25 data_time: 0.2", "step_time 1:0.5 2:0.25"},
		{"with its unit", "step 1 loss 3 | iter time: 300.5 ms | time per step 2s | batch_time (ms): 87",
			"batch_time_ms 1:87; iter_time_ms 1:300.5; loss 1:3; time_per_step_s 1:2"},
		{"but no counter or forecast", "step 1 loss 3 time/batch: 4 remaining_step_time: 9 step_start_time: 1700000000", "loss 1:3"},
	})
}

func TestABoxOfNamesAndValuesIsOneReport(t *testing.T) {
	box := func(rows ...string) string {
		return "----------------\n| " + strings.Join(rows, " |\n| ") + " |\n----------------\n"
	}
	checkExamples(t, []example{
		{"Stable-Baselines3",
			box("rollout/    |  ", "   ep_rew_mean | 22.5", "time/ |   ", "   fps | 900", "   iterations | 1", "   time_elapsed | 3", "   total_timesteps | 2048") +
				box("rollout/    |  ", "   ep_rew_mean | 30", "time/ |   ", "   total_timesteps | 4096", "train/ |  ", "   loss | 7", "   value_loss | 1e+03"),
			"fps 2048:900; loss 4096:7; rollout/ep_rew_mean 2048:22.5 4096:30; train/loss 4096:7; train/value_loss 4096:1000"},
		{"with no groups", box("grad_norm | 2", "loss | nan", "step | 1e+03"), "grad_norm 1000:2; loss 1000:NaN"},
		{"with trailing spaces", strings.ReplaceAll(box("train/ |  ", "loss | 3", "step | 5"), "\n", "  \n"), "loss 5:3; train/loss 5:3"},
		{"of settings", box("lr | 0.1", "loss | 1", "eval_score | 3"), ""},
		{"that never ends", strings.Repeat("| a_long_name | 1 |\n", 1000) + "step 1 loss 3", "loss 1:3"},
	})
}

func TestANumberThatNeverMovesIsNoStep(t *testing.T) {
	checkExamples(t, []example{
		{"a batch size", "batch=32 loss=3 lr=0.5\nbatch=32 loss=2 lr=0.25\nbatch=32 loss=1 lr=0.125", "loss 1:3 2:2 3:1; lr 1:0.5 2:0.25 3:0.125"},
		{"after the loss", "loss: 3 iters=100\nloss: 2 iters=100", "loss 1:3 2:2"},
		{"within epochs", "epoch 1 batch 32 loss 3\nepoch 1 batch 32 loss 2\nepoch 2 batch 32 loss 1", "loss 1:3 2:2 3:1"},
		{"before the step", "iters=100 it 5 loss 3\niters=100 it 10 loss 2", "loss 5:3 10:2"},
		{"on an evaluation's line too", "batch=32 loss=3\nbatch=32 loss=2\nbatch=32 val_loss=4", "loss 1:3 2:2; val_loss 2:4"},
		{"with a NaN", "steps=90 loss=3\nsteps=90 loss=nan", "loss 1:3 2:NaN"},
		{"beside a bar", drawn("", "1/3 loss=3", "2/3 loss=2") + "\nbatch=32 loss=2.5\n" + drawn("", "3/3 loss=1"), "loss 1:3 2:2 3:1"},
		{"but one that moves", "batch=10 loss=3\nval_loss=5\nbatch=20 loss=2\nval_loss=4", "loss 10:3 20:2; val_loss 10:5 20:4"},
		{"one that is printed once", "batch 10 loss 3\nbatch 10 loss 3", "loss 10:3"},
		{"one that each rank prints", "batch 0 loss 3\nbatch 0 loss 4\nbatch 5 loss 2\nbatch 5 loss 1", "loss 0:3 5:2"},
		{"each epoch's last batch", "epoch 1 batch 50 loss 3\nepoch 2 batch 50 loss 2\nepoch 3 batch 50 loss 1", "loss 50:3 100:2 150:1"},
	})
}

func TestALoggersNameMakesNoEvaluation(t *testing.T) {
	for _, prefix := range []string{
		"INFO:test:", "DEBUG:eval:", "2026-01-02 03:04:05,101 - test - INFO - ", "[2026-01-02 03:04:05,101][eval][INFO] - ", "test INFO: ",
		"[test_train.py:40] ", "[test.py:40] ", "INFO test.py:40 ", "eval.py[line:40] ", "I0102 03:04:05.123456 140 test.py:40] ", "[tests/test_train.py:40] ",
		"2026-01-02 03:04:05.123 | INFO | test:fit:40 - ", "INFO [test:40] ",
	} {
		checkExamples(t, []example{
			{prefix, prefix + "step 3 loss 3\n" + prefix + "step 4 loss 2\n" + prefix + "Validation: loss 4\n" + prefix + "step 5 loss 1", "loss 3:3 4:2 5:1; val_loss 4:4"},
		})
	}
	checkExamples(t, []example{
		{"unless another logger has the training loss", "INFO:train:step 3 loss 3\nINFO:eval:step 3 loss 4", "eval_loss 3:4; loss 3:3"},
		{"a message's own word", "INFO: test: step 3 loss 4", "test_loss 3:4"},
		{"a message behind the logger", "INFO:root:test: step 3 loss 4", "test_loss 3:4"},
	})
}

func TestAnEpochsMeanAddsNoPointToTheLoss(t *testing.T) {
	const log = `2026-01-02 03:04:05 | INFO | train_inner | epoch 001:     10 / 25 loss=4, num_updates=10
2026-01-02 03:04:06 | INFO | train_inner | epoch 001:     20 / 25 loss=3, num_updates=20
2026-01-02 03:04:07 | INFO | valid | epoch 001 | valid on 'valid' subset | loss 5 | num_updates 25
2026-01-02 03:04:07 | INFO | train | epoch 001 | loss 9 | num_updates 25
2026-01-02 03:04:08 | INFO | train_inner | epoch 002:      5 / 25 loss=2, num_updates=30`
	checkExamples(t, []example{
		{"fairseq", log, "loss 10:4 20:3 30:2; val_loss 25:5"},
		{"unless there are only means", "epoch 001 | loss 9 | num_updates 25\nepoch 002 | loss 8 | num_updates 50", "loss 25:9 50:8"},
	})
}

func TestALesserLossThatComesFirstHasNoPointInTheLoss(t *testing.T) {
	checkExamples(t, []example{
		{"aux_loss", "step 1 aux_loss 9\nstep 1 loss 3\nstep 2 aux_loss 8\nstep 2 loss 2", "aux_loss 1:9 2:8; loss 1:3 2:2"},
		{"with a step", "step 1 critic loss 9\nstep 1 loss 3\nstep 2 critic loss 8\nstep 2 loss 2", "critic_loss 1:9 2:8; loss 1:3 2:2"},
		{"with a batch", "batch 1 critic loss 9\nbatch 1 loss 3\nbatch 2 loss 2", "critic_loss 1:9; loss 1:3 2:2"},
		{"with no step", "recon loss 9\nstyle loss 7\nloss 3\nloss 2", "loss 1:3 2:2; recon_loss 1:9; style_loss 1:7"},
		{"unless it is the only one", "step 1 ce loss 9\nstep 2 ce loss 8", "ce_loss 1:9 2:8; loss 1:9 2:8"},
		{"or is printed once", "ce loss 9", "ce_loss 1:9; loss 1:9"},
	})
}

func TestAWholeNumberAfterAStepIsASeriesOnceItComesAgain(t *testing.T) {
	checkExamples(t, []example{
		{"alone", "step 1 foo 200\nstep 2 foo 200\nstep 3 foo 210", "foo 1:200 2:200 3:210"},
		{"beside a loss's lines", "step 1 loss 3\nstep 1 foo 200\nstep 2 loss 2\nstep 2 foo 190", "foo 1:200 2:190; loss 1:3 2:2"},
		{"two of them", "step 1 foo 200 bar 3\nstep 2 foo 190 bar 4", "bar 1:3 2:4; foo 1:200 2:190"},
		{"but not once", "step 1 foo 200", ""},
		{"nor in a sentence", "step 1: wrote 3 files\nstep 2: wrote 4 files", ""},
	})
}
