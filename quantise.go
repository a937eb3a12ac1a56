package nn

import (
	"errors"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/quantise"
	"github.com/nn/nn/internal/weightfile"
)

// Int8 makes a snapshot compute its dense layers and convolutions with 8-bit weights and activations, and keep its
// embeddings in 8 bits. Inputs and outputs stay float32. inspect.Compare shows what that costs in accuracy.
//
// Without samples, the range of each activation is found in each run. With them, convolutions take their ranges from
// the samples and pass bytes to each other, which is faster; values beyond those ranges are cut off. Each sample is
// a batch of inputs. For a network with several inputs, list those of one run after another.
func Int8(samples ...Value) FreezeOption {
	samples = slices.Clone(samples)
	return func(s *freezeSettings) {
		s.precisions = append(s.precisions, func(m *engine.Model) { quantise.Apply(m, m.Arrays(samples)) })
	}
}

// Save writes the snapshot's weights and its model's attachments to a safetensors file, for [LoadFrozen].
// With [Int8], that is the 8-bit weights and the ranges from the samples: about a quarter of the model's file.
// With [BFloat16] it is about half, and [Model.Load] reads it too.
func (f *Frozen) Save(path string) (err error) {
	defer fail.Guard("save "+path, &err)
	arrays, metadata := quantise.Export((*Model)(f).core())
	return weightfile.Write(path, arrays, metadata)
}

// LoadFrozen returns a snapshot of a layer with the weights in a file from [Frozen.Save] or [Model.Save].
// It has the precision of the saved one. The layer's own parameters get no values, so they take no memory.
func LoadFrozen(path string, l Layer, options ...Option) (_ *Frozen, err error) {
	defer fail.Guard("load "+path, &err)
	if array.IsNil(l) {
		return nil, errors.New("the layer is nil")
	}
	if chain, ok := l.(*Sequential); ok {
		l = chain.clone()
	}
	return loadFrozen(path, configOf(l, l.Params(), options, forwardOf(l)))
}

// LoadFrozenNetwork is [LoadFrozen] for a network with any number of inputs and outputs.
func LoadFrozenNetwork(path string, n Network, options ...Option) (_ *Frozen, err error) {
	defer fail.Guard("load "+path, &err)
	if array.IsNil(n) {
		return nil, errors.New("the network is nil")
	}
	return loadFrozen(path, configOf(n, n.Params(), options, forwardOfNetwork(n)))
}

func loadFrozen(path string, c engine.Config) (_ *Frozen, err error) {
	m, f := engine.NewFrozen(c), fail.Must(weightfile.Open(path))
	defer func() { err = errors.Join(err, f.Close()) }()
	quantise.Load(m, f)
	return (*Frozen)(m), nil
}
