package trainlog

import (
	"slices"
	"strings"
	"testing"
)

func TestTheTrainingLossIsPickedWhateverTheOrder(t *testing.T) {
	for names, want := range map[string]string{
		"Loss,loss,train/loss":                                      "loss",
		"eval/loss,train/loss,train/train_loss":                     "train/loss",
		"Loss/train,Loss/test":                                      "Loss/train",
		"train_loss_epoch,train_loss_step,val_loss":                 "train_loss_step",
		"lm loss,lm loss vs samples,lm loss validation,loss-scale":  "lm loss",
		"actor/kl_loss,actor/loss,actor/pg_loss":                    "actor/loss",
		"actor/entropy_loss,actor/pg_loss,critic/vf_loss":           "actor/pg_loss",
		"train/CrossEntropyLoss,train/ZLoss":                        "train/CrossEntropyLoss",
		"loss_metrics/global_avg_loss,loss_metrics/global_max_loss": "loss_metrics/global_avg_loss",
		"total_loss,train_loss":                                     "total_loss",
		"box_loss,loss_cls,best_loss,losses,train,train/train_loss": "",
	} {
		list := strings.Split(names, ",")
		for range 2 {
			if got := TrainingLoss(slices.Values(list)); got != want {
				t.Errorf("%q: got %q, want %q", list, got, want)
			}
			slices.Reverse(list)
		}
	}
}
