package released

import (
	"math"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/data"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/onehot"
	"github.com/nn/nn/rnn"
)

const classes = 3

// wave returns fixed numbers in [-1, 1].
func wave(dt tensor.Dtype, shape ...int) *tensor.Dense {
	values := make([]float64, tensor.Shape(shape).TotalSize())
	for i := range values {
		values[i] = math.Sin(float64(i*i%101) + 0.5)
	}
	return must(data.Convert(tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values)), dt))
}

func labels(n, classes int) *onehot.Array {
	indices := make([]int, n)
	for i := range indices {
		indices[i] = (i + i*i/7) % classes
	}
	return must(onehot.FromIndices(indices, classes))
}

// shuffled gives four batches an epoch from 14 samples, the last of them short.
func shuffled(arrays ...nn.Value) *data.Loader {
	return must(data.FromDataset(must(data.Arrays(arrays...)), data.BatchSize(4), data.Shuffle(5)))
}

func mlp(options ...nn.Option) *nn.Model {
	return must(nn.NewModel(nn.Chain(layers.NewDense(2, 3), layers.Tanh(), layers.NewDense(3, classes)), options...))
}

// normed has no bias before its norm: that gradient is rounding noise, which Adam would magnify.
func normed(options ...nn.Option) *nn.Model {
	return must(nn.NewModel(nn.Chain(
		layers.NewDense(2, 4, layers.NoBias()), layers.NewBatchNorm(4), layers.Tanh(), layers.Dropout(0.25),
		layers.NewDense(4, classes),
	), options...))
}

func tied(options ...nn.Option) *nn.Model {
	twice := layers.NewDense(2, 2)
	return must(nn.NewModel(nn.Chain(twice, layers.Tanh(), twice, layers.NewDense(2, classes)), options...))
}

func convolutional() *nn.Model {
	return must(nn.NewModel(nn.Chain(
		conv.New2D(1, 2, 3), layers.NewBatchNorm(2), layers.ReLU(), layers.Flatten(), layers.NewDense(8, classes),
	)))
}

func embedded() *nn.Model {
	return must(nn.NewModel(nn.Chain(layers.NewEmbedding(9, 2), layers.NewDense(2, classes))))
}

func stateful() *nn.Model {
	return must(nn.NewModel(nn.Chain(rnn.NewStateful(rnn.NewLSTM(classes, 2)), layers.NewDense(2, classes))))
}

type transformer struct {
	Positions *attention.Positions
	Layers    []*attention.Block
	Decoder   *attention.DecoderBlock
}

func attending() *nn.Model {
	block := attention.NewBlock(4, 2, 3, attention.Causal(), attention.PreNorm(), attention.GELU(), attention.NoBias())
	block.Norm1 = layers.NewLayerNorm(4, layers.Epsilon(0.1))
	net := &transformer{attention.NewPositions(2, 4), []*attention.Block{block}, attention.NewDecoderBlock(4, 2, 3, attention.Causal())}
	return must(nn.NewModel(nn.Chain(net, layers.Flatten(), layers.NewDense(8, classes))))
}

func (n *transformer) Params() []nn.NamedParam { return nn.ParamsOf(n) }

func (n *transformer) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	return n.Decoder.Run(s, x, nn.Must(n.Layers[0].Run(s, nn.Must(n.Positions.Forward(s, x)), nil)), nil, nil)
}

type twoHeads struct{ Class, Size *layers.Dense }

func (n *twoHeads) Params() []nn.NamedParam { return nn.ParamsOf(n) }

func (n *twoHeads) ForwardAll(s *nn.Scope, inputs []*nn.Node) ([]*nn.Node, error) {
	return []*nn.Node{nn.Must(n.Class.Forward(s, inputs[0])), nn.Must(n.Size.Forward(s, inputs[0]))}, nil
}
