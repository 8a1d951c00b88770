package spec

import (
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v4"
)

// Config is a model's sizes, or the file that has them. In JSON it is an object or a string.
type Config struct {
	File Path
	Keys ModelConfig // unused if there is a file
}

// ModelConfig has the keys of Google's bert_config.json and Hugging Face's config.json, and ResNet's two.
type ModelConfig struct {
	VocabSize         int      `json:"vocab_size,omitempty" minimum:"2" maximum:"16777216" doc:"Default: 30522, but 1000 for bert_classifier."`
	HiddenSize        int      `json:"hidden_size,omitempty" minimum:"1" maximum:"65536" doc:"Default: 128, but 8 for bert_classifier."`
	Layers            int      `json:"num_hidden_layers,omitempty" minimum:"1" maximum:"1024" doc:"Default: 2."`
	Heads             int      `json:"num_attention_heads,omitempty" minimum:"1" maximum:"1024" doc:"Default: one for each 64 of hidden_size, but 4 for bert_classifier."`
	IntermediateSize  int      `json:"intermediate_size,omitempty" minimum:"1" maximum:"1048576" doc:"Default: 4 times hidden_size."`
	Positions         int      `json:"max_position_embeddings,omitempty" minimum:"2" maximum:"65536" doc:"Default: 512, but 12 for bert_classifier."`
	TypeVocabSize     int      `json:"type_vocab_size,omitempty" minimum:"1" maximum:"65536" doc:"Default: 2."`
	HiddenAct         string   `json:"hidden_act,omitempty" enum:"gelu,gelu_new,gelu_pytorch_tanh,relu,tanh" doc:"Default: gelu, the form with erf."`
	HiddenDropout     *float64 `json:"hidden_dropout_prob,omitempty" minimum:"0" maximum:"0.99" doc:"Default: 0.1, but 0 for bert_classifier."`
	AttentionDropout  *float64 `json:"attention_probs_dropout_prob,omitempty" minimum:"0" maximum:"0.99" doc:"Default: 0.1, but 0 for bert_classifier."`
	ClassifierDropout *float64 `json:"classifier_dropout,omitempty" minimum:"0" maximum:"0.99" doc:"For bert_classifier. Default: hidden_dropout_prob."`
	InitializerRange  *float64 `json:"initializer_range,omitempty" minimum:"0" doc:"Standard deviation of the starting weights. Default: 0.02."`
	LayerNormEps      *float64 `json:"layer_norm_eps,omitempty" minimum:"0" doc:"Default: 1e-12."`
	PadTokenID        int      `json:"pad_token_id,omitempty" minimum:"0" doc:"Looking this token up gives its embedding no gradient. Default: 0."`
	NumLabels         int      `json:"num_labels,omitempty" minimum:"2" maximum:"1048576" doc:"For bert_classifier. Default: 2."`

	Width      int `json:"width,omitempty" minimum:"1" maximum:"8192" doc:"For resnet18: channels of the first layer. Default: 64."`
	NumClasses int `json:"num_classes,omitempty" minimum:"2" maximum:"1048576" doc:"For resnet18. Default: 10."`
}

// MarshalJSON implements [encoding/json.Marshaler].
func (c Config) MarshalJSON() ([]byte, error) {
	if c.File != "" {
		return json.Marshal(c.File)
	}
	return json.Marshal(c.Keys)
}

// UnmarshalJSON implements [encoding/json.Unmarshaler].
func (c *Config) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &c.File)
	}
	return json.Unmarshal(data, &c.Keys)
}

// ParseModelConfig reads a model's config file. What a BERT's leaves out is as in
// Hugging Face's BertConfig, which is BERT-Base. Any error is an [Invalid].
func ParseModelConfig(model string, data []byte) (ModelConfig, error) {
	var c ModelConfig
	roots, err := readTrees(data)
	if invalid, ok := errors.AsType[Invalid](err); ok && invalid[0].Line > 0 {
		return c, err
	}
	if err != nil || roots[0].Kind != yaml.MappingNode || len(roots) > 1 {
		return c, Invalid{{Message: `it is not one JSON object of at most 1 MiB, such as {"hidden_size": 768}`}}
	}
	d := newDecoder()
	own := d.modelKeys(roots[0], "", true)
	if len(own.Content) == 0 {
		d.add("", "it has none of a model's keys, such as hidden_size or width, at its top level")
	}
	d.decodeStruct(own, reflect.ValueOf(&c).Elem(), "")
	if len(d.list) == 0 {
		usual := defaultConfig(model)
		if model != ModelResNet {
			usual = defaultConfig(ModelBERT)
			usual.HiddenSize = 768
			usual.Layers = 12
			usual.Heads = 12
			usual.IntermediateSize = 3072
		}
		c.fillDefaults(model, usual)
		c.validate(&d.problems, model, "")
	}
	return c, d.err()
}

// fixedKeys are Hugging Face's choices of architecture, each with the one value that is built in.
var fixedKeys = map[string]string{
	"model_type": "bert", "position_embedding_type": "absolute", "tie_word_embeddings": "true",
	"is_decoder": "false", "add_cross_attention": "false",
}

// ignoredKeys are in published configs, and have no bearing on the arithmetic.
var ignoredKeys = []string{
	"architectures", "transformers_version", "torch_dtype", "dtype", "use_cache", "gradient_checkpointing",
	"id2label", "label2id", "_name_or_path", "bos_token_id", "eos_token_id", "directionality", "pooler_fc_size",
	"pooler_num_attention_heads", "pooler_num_fc_layers", "pooler_size_per_head", "pooler_type",
}

// modelKeys returns a config's mapping without the keys of other programs. A file
// may hold any such key, unless it looks like a misspelling of one of ours.
func (d *decoder) modelKeys(mapping *yaml.Node, parent string, file bool) *yaml.Node {
	own := &yaml.Node{Kind: yaml.MappingNode}
	keys := keysOf(reflect.TypeFor[ModelConfig]())
	for _, e := range d.entries(mapping, parent) {
		key, value := e.key.Value, resolve(e.value)
		want, fixed := fixedKeys[key]
		near := func(ours string) bool { return levenshtein.ComputeDistance(strings.ToLower(key), ours) <= 2 }
		switch {
		case fixed && !isNull(value) && !strings.EqualFold(value.Value, want):
			d.addAt(d.position(e.key), join(parent, key), "is %s, and the built-in model has only %s; run other models as commands", describe(value), want)
		case fixed || slices.Contains(ignoredKeys, key):
		case !file || slices.ContainsFunc(keys, near):
			own.Content = append(own.Content, e.key, e.value)
		}
	}
	return own
}

// decodeConfig reads train.config.
func (d *decoder) decodeConfig(node *yaml.Node, c *Config, field string) {
	if node.Kind == yaml.ScalarNode {
		d.decode(node, reflect.ValueOf(&c.File).Elem(), field, "")
	} else if d.expect(node, yaml.MappingNode, field, "a file's name, or keys with values, such as hidden_size: 256") {
		d.decodeStruct(d.modelKeys(node, field, false), reflect.ValueOf(&c.Keys).Elem(), field)
	}
}

func defaultConfig(model string) ModelConfig {
	switch model {
	case ModelResNet:
		return ModelConfig{Width: 64, NumClasses: 10}
	case ModelClassifier: // ColossalAI's test model
		return ModelConfig{VocabSize: 1000, HiddenSize: 8, Layers: 2, Heads: 4, Positions: 12, HiddenDropout: new(0.0)}
	default: // BERT-Tiny
		return ModelConfig{VocabSize: 30522, HiddenSize: 128, Layers: 2, Positions: 512, HiddenDropout: new(0.1)}
	}
}

func (c *Config) fillDefaults(model string) {
	if c.File == "" {
		c.Keys.fillDefaults(model, defaultConfig(model))
	}
}

func (c *ModelConfig) fillDefaults(model string, usual ModelConfig) {
	if model == ModelResNet {
		c.Width = cmp.Or(c.Width, usual.Width)
		c.NumClasses = cmp.Or(c.NumClasses, usual.NumClasses)
		return
	}
	c.VocabSize = cmp.Or(c.VocabSize, usual.VocabSize)
	c.HiddenSize = cmp.Or(c.HiddenSize, usual.HiddenSize)
	c.Layers = cmp.Or(c.Layers, usual.Layers)
	c.Heads = cmp.Or(c.Heads, usual.Heads, c.HiddenSize/64, 1)
	c.IntermediateSize = cmp.Or(c.IntermediateSize, usual.IntermediateSize, 4*c.HiddenSize)
	c.Positions = cmp.Or(c.Positions, usual.Positions)
	c.TypeVocabSize = cmp.Or(c.TypeVocabSize, 2)
	c.HiddenAct = cmp.Or(c.HiddenAct, "gelu")
	c.HiddenDropout = cmp.Or(c.HiddenDropout, new(*usual.HiddenDropout))
	c.AttentionDropout = cmp.Or(c.AttentionDropout, new(*usual.HiddenDropout))
	c.InitializerRange = cmp.Or(c.InitializerRange, new(0.02))
	c.LayerNormEps = cmp.Or(c.LayerNormEps, new(1e-12))
	if model == ModelClassifier {
		c.NumLabels = cmp.Or(c.NumLabels, 2)
	}
}

func (c *Config) validate(p *problems, model string) {
	p.refuse("train.config", model == ModelMLP, model+", whose sizes are fixed")
	if c.File == "" && model != ModelMLP {
		c.Keys.validate(p, model, "train.config")
	}
}

func (c *ModelConfig) validate(p *problems, model, parent string) {
	values := reflect.ValueOf(*c)
	for i, key := range keysOf(values.Type()) {
		resNets := key == "width" || key == "num_classes"
		p.refuse(join(parent, key), resNets != (model == ModelResNet) && !values.Field(i).IsZero(), model)
	}
	if model == ModelResNet {
		return
	}
	if c.HiddenSize%c.Heads != 0 {
		p.add(join(parent, "num_attention_heads"), "%d does not divide hidden_size %d; use a number that does", c.Heads, c.HiddenSize)
	}
	if c.PadTokenID >= c.VocabSize {
		p.add(join(parent, "pad_token_id"), "%d is past the vocabulary; use 0 to %d", c.PadTokenID, c.VocabSize-1)
	}
}
