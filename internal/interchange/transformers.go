package main

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"reflect"

	"github.com/nn/nn"
	"github.com/nn/nn/generate"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/onehot"
)

// config is the part of the transformers library's config.json that the networks need.
type config struct {
	Tokens       int     `json:"vocab_size"`
	Width        int     `json:"hidden_size"`
	Hidden       int     `json:"intermediate_size"`
	Layers       int     `json:"num_hidden_layers"`
	Heads        int     `json:"num_attention_heads"`
	Groups       int     `json:"num_key_value_heads"`
	HeadWidth    int     `json:"head_dim"`
	Positions    int     `json:"max_position_embeddings"`
	Types        int     `json:"type_vocab_size"`
	LayerNormEps float64 `json:"layer_norm_eps"`
	RMSNormEps   float64 `json:"rms_norm_eps"`
	Rope         struct {
		Theta float64 `json:"rope_theta"`
	} `json:"rope_parameters"`
}

// decoded is a record with the length of each input, and the tokens that greedy decoding gives for it.
type decoded struct {
	record
	Lengths []int   `json:"lengths"`
	Tokens  [][]int `json:"tokens"`
}

// pretrained is the networks that scripts/interchange_transformers.py saves.
var pretrained = []struct {
	name   string
	build  func(config) (*nn.Model, error)
	names  nn.LoadOption
	decode func(*nn.Frozen, decoded) [][]int
}{
	{"bert", func(c config) (*nn.Model, error) { return nn.NewNetworkModel(newBERT(c)) }, bertNames, likeliest},
	{"llama", func(c config) (*nn.Model, error) { return nn.NewModel(newLlama(c)) }, llamaNames, continued},
}

// unpadded cuts [batch, steps] into its sequences.
func (d decoded) unpadded(tokens nn.Value) (rows [][]int) {
	all := fail.Must(nn.Ints(tokens))
	for i, length := range d.Lengths {
		rows = append(rows, all[i*len(all)/len(d.Lengths):][:length])
	}
	return rows
}

func likeliest(model *nn.Frozen, d decoded) [][]int {
	return d.unpadded(fail.Must(onehot.Cold(fail.Must(model.Run(nil, d.inputs()...))[0])))
}

func continued(model *nn.Frozen, d decoded) [][]int {
	return fail.Must(generate.Tokens(context.Background(), model.NewStream(), d.unpadded(d.inputs()[0]), len(d.Tokens[0])))
}

// checkPretrained loads each of those from a folder, and compares its logits and tokens with the recorded ones.
func checkPretrained(folder string, out io.Writer) (err error) {
	defer fail.Guard(folder, &err)
	for _, n := range pretrained {
		stem := filepath.Join(folder, n.name)
		model, want := fail.Must(n.build(read[config](filepath.Join(stem, "config")))), read[decoded](stem)
		fail.Check(model.Load(filepath.Join(stem, "model.safetensors"), n.names))
		fail.Check(want.compare(n.name, model, out))
		if got := n.decode(fail.Must(model.Freeze()), want); !reflect.DeepEqual(got, want.Tokens) {
			return fmt.Errorf("%s gives the tokens %v, want %v", n.name, got, want.Tokens)
		}
		fail.Must(fmt.Fprintf(out, "PyTorch to nn  %-12s the same greedy tokens\n", n.name))
	}
	return nil
}
