package spec

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func parseTrain(inside string) (*Document, error) {
	return Parse([]byte("{kind: train, ranks_per_node: 2, train: {" + inside + "}}"))
}

func TestTrainRefusesKeysThatDoNotFit(t *testing.T) {
	for inside, want := range map[string]string{
		"model: repeated_mlp, config: {width: 3}":                         "train.config does not apply to repeated_mlp",
		"model: resnet18, config: {hidden_size: 8}":                       "train.config.hidden_size does not apply to resnet18",
		"model: bert, config: {hidden_size: 10, num_attention_heads: 4}":  "4 does not divide hidden_size 10",
		"model: bert, config: {num_layers: 2}":                            "train.config.num_layers is not a known key",
		"model: bert, config: {model_type: roberta}":                      "the built-in model has only bert",
		"model: bert, config: [1]":                                        "a file's name, or keys with values",
		"model: bert, hidden_size: 8":                                     "did you mean train.config.hidden_size?",
		"model: bert, optimizer: {momentum: 0.9}":                         "momentum does not apply to adam",
		"model: bert, optimizer: {name: sgd, betas: [0.9, 0.9]}":          "betas does not apply to sgd",
		"model: bert, schedule: {warmup_steps: 5}":                        "does not apply to the schedule constant",
		"model: bert, zero: 4":                                            "use at most 3",
		"model: bert, loss_scale: {initial: 2, min: 4}":                   "2 is below loss_scale.min, 4",
		"model: resnet18, exchange_padding: true":                         "resnet18 has none",
		"model: bert, data: {path: /a}, eval: {}":                         "train.eval.path is required",
		"model: bert, data: {path: /a, sequence_length: 8}":               "only the built-in data",
		"model: bert, batch_size: 1048576, grad_accumulation: 9":          "makes 18874368 rows a step",
		"model: bert, tensor_parallel: 4":                                 "train.tensor_parallel 4 does not divide 2 ranks; use 1 or 2",
		"model: bert, tensor_parallel: 2, zero: 2":                        "2 works with zero 0 or 1, and train.zero is 2",
		"model: bert, tensor_parallel: 2, config: {hidden_size: 192}":     "2 does not divide the config's num_attention_heads, 3; use 1 or 3",
		"model: bert, tensor_parallel: 2, config: {intermediate_size: 1}": "2 is above the config's intermediate_size, 1",
		"model: bert, checkpoint_dir: here":                               "must be an absolute path",
		"model: bert, resume: saved/7":                                    "must be a run's id",
		"model: bert, zero: 3, inject: {step: 1, fault: bit_flip}":        "this run has one",
		"model: bert, inject: {step: 1, fault: drop_grad}":                "use kind: parity",
	} {
		if _, err := parseTrain(inside); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", inside, err, want)
		}
	}
}

func TestTensorParallelRefusesWhatItsGroupsCannotDo(t *testing.T) {
	for text, want := range map[string]string{
		"{kind: train, nodes: 2, ranks_per_node: 3, comm: {hierarchical: true}, train: {model: bert, tensor_parallel: 2}}":     "2 does not divide comm.group_size 3",
		"{kind: parity, nodes: 6, train: {model: resnet18, tensor_parallel: 2, inject: {step: 1, rank: 3, fault: drop_grad}}}": "3 only repeats the gradient of rank 2",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", text, err, want)
		}
	}
}

func TestTrainSurvivesTheTripThroughJSON(t *testing.T) {
	for _, inside := range []string{
		"model: repeated_mlp, optimizer: {name: sgd, momentum: 0.9}, schedule: {name: warmup_cosine, t_max: 3}",
		"model: resnet18, config: /sizes.json, precision: fp16, bucket_size: 1M",
		"model: bert_classifier, config: {hidden_dropout_prob: 0.5, architectures: [BertModel]}, optimizer: {name: adamw, weight_decay: 0}",
		"model: bert, config: {hidden_size: 512, hidden_dropout_prob: 0}, eval: {target_accuracy: 0.72}",
	} {
		doc, err := parseTrain(inside)
		if err != nil {
			t.Fatal(err)
		}
		text, _ := json.Marshal(doc.Spec)
		var stored Spec
		again, err := Parse(text)
		if err != nil || json.Unmarshal(text, &stored) != nil || !reflect.DeepEqual(again.Spec, doc.Spec) || !reflect.DeepEqual(stored, doc.Spec) {
			t.Errorf("%s changed as %s: %v", inside, text, err)
		}
	}
}

func TestConfigFilesOfGoogleAndHuggingFaceAreRead(t *testing.T) {
	for _, text := range []string{
		`{"hidden_size": 256, "num_attention_heads": 4, "directionality": "bidi", "pooler_type": "first_token_transform"}`,
		"\uFEFF{\r\n\t\"hidden_size\": 256.0, \"num_attention_heads\": \"4\", \"model_type\": \"bert\", \"classifier_dropout\": null, \"some_new_key\": {\"a\": [1]}\r\n}",
	} {
		c, err := ParseModelConfig(ModelClassifier, []byte(text))
		if err != nil || c.HiddenSize != 256 || c.Heads != 4 || c.Layers != 12 || c.VocabSize != 30522 || *c.HiddenDropout != 0.1 || *c.LayerNormEps != 1e-12 {
			t.Errorf("%s gave %+v, %v", text, c, err)
		}
	}
	for text, want := range map[string]string{
		"":                               "not one JSON object",
		`{"hidden_size": 256`:            "line ",
		`{"bert": {"hidden_size": 8}}`:   "none of a model's keys",
		`{"hiden_size": 256}`:            "did you mean hidden_size?",
		`{"hidden_size": 100}`:           "12 does not divide hidden_size 100",
		`{"tie_word_embeddings": false}`: "has only true",
	} {
		if _, err := ParseModelConfig(ModelBERT, []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", text, err, want)
		}
	}
}
