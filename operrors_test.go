package nn_test

import (
	"errors"
	"fmt"
	"path"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/onehot"
	"github.com/nn/nn/op"
	"github.com/nn/nn/rnn"
)

// Each case is one line, which the error must name.
func TestErrorsHaveAKindAndTheCallersLine(t *testing.T) {
	var (
		s                                    *nn.Scope
		x, row, cube, image, double, integer *nn.Node // [3 4], [3], [2 3 4], [1 2 4 4], float64 [3 4], int [3]
	)
	all := struct {
		Dense     *layers.Dense
		Embedding *layers.Embedding
		Bag       *layers.EmbeddingBag
		Batch     *layers.BatchNorm
		Group     *layers.GroupNorm
		Layer     *layers.LayerNorm
		RMS       *layers.RMSNorm
		Residual  *layers.Residual
		Conv      *conv.Layer
		Cell      *rnn.Cell
		GRU       *rnn.Layer
		Heads     *attention.MultiHead
		Block     *attention.Block
		Positions *attention.Positions
	}{
		layers.NewDense(3, 2), layers.NewEmbedding(5, 2), layers.NewEmbeddingBag(5, 2), layers.NewBatchNorm(5),
		layers.NewGroupNorm(1, 5), layers.NewLayerNorm(5), layers.NewRMSNorm(5), layers.NewResidual(layers.NewDense(4, 2)),
		conv.New2D(3, 1, 2), rnn.NewLSTMCell(5, 2), rnn.NewGRU(4, 2), attention.NewMultiHead(4, 2),
		attention.NewBlock(6, 2, 8), attention.NewPositions(2, 4),
	}
	type call = func() error
	cases := map[error][]call{
		nn.ErrShape: {
			func() error { return errorOf(op.Add(x, row)) },
			func() error { return errorOf(op.Less(x, row)) },
			func() error { return errorOf(op.Where(row, x, x)) },
			func() error { return errorOf(op.MatMul(x, x)) },
			func() error { return errorOf(op.MatMulT(x, row)) },
			func() error { return errorOf(op.TMatMul(x, cube)) },
			func() error { return errorOf(op.Linear(row, x, row)) },
			func() error { return errorOf(op.BatchMatMul(cube, cube)) },
			func() error { return errorOf(op.Reshape(x, 5, -1)) },
			func() error { return errorOf(op.Reshape(x, -1, -1)) },
			func() error { return errorOf(op.Permute(x, 0, 0)) },
			func() error { return errorOf(op.Concat(0, x, row)) },
			func() error { return errorOf(op.Stack(0, x, row)) },
			func() error { return errorOf(op.Split(x, 0, 1, 1)) },
			func() error { return errorOf(op.Unstack(x, 2)) },
			func() error { return errorOf(op.Sum(x, 2)) },
			func() error { return errorOf(op.Mean(x, 0, 0)) },
			func() error { return errorOf(op.Max(x, -3)) },
			func() error { return errorOf(op.Softmax(x, 2)) },
			func() error { return errorOf(op.Gather(x, 0, integer)) },
			func() error { return errorOf(op.Scatter(row, 0, integer, x, op.ReduceNone)) },
			func() error { return errorOf(op.IndexAdd(x, 1, integer, x)) },
			func() error { return errorOf(op.LayerNorm(x, []int{3}, nil, nil, 0)) },
			func() error { return errorOf(op.RMSNorm(x, []int{4}, row, 0)) },
			func() error { return errorOf(op.BatchNorm(row, nil, nil, 0)) },
			func() error { return errorOf(op.GroupNorm(x, 3, nil, nil, 0)) },
			func() error { return errorOf(op.InstanceNorm(x, nil, nil, 0)) },
			func() error { return errorOf(op.Dropout(x, 0.5, integer)) },
			func() error { return errorOf(op.Grad(x, x)) },
			func() error { return errorOf(s.Grad(x, x)) },
			func() error { return errorOf(onehot.NewInput(x.Graph(), tensor.Float32)) },
			func() error { return errorOf(conv.Apply(image, cube, nil)) },
			func() error { return errorOf(conv.Apply(image, image, nil, conv.Dilation(2))) },
			func() error { return errorOf(conv.ApplyTranspose(image, image, nil)) },
			func() error { return errorOf(conv.MaxPool2D(5).Apply(image)) },
			func() error { return errorOf(conv.AvgPool1D(2).Forward(s, image)) },
			func() error { return errorOf(conv.Upsample(conv.Nearest, 2, 2, 2).Apply(image)) },
			func() error { return errorOf(attention.Attend(cube, cube, cube, 3, attention.Mask{})) },
			func() error { return errorOf(attention.Attend(cube, cube, cube, 2, attention.Mask{Lengths: integer})) },
			func() error { return errorOf2(rnn.Recur(rnn.GRU, cube, rnn.Operands{WeightIH: x, WeightHH: x})) },
			func() error { return errorOf(loss.MSE()(x, row)) },
			func() error { return errorOf(loss.CrossEntropy()(cube, integer)) },
			func() error { return errorOf(all.Dense.Forward(s, x)) },
			func() error { return errorOf(all.Embedding.Forward(s, x)) },
			func() error { return errorOf(all.Batch.Forward(s, x)) },
			func() error { return errorOf(all.Group.Forward(s, x)) },
			func() error { return errorOf(all.Layer.Forward(s, x)) },
			func() error { return errorOf(all.RMS.Forward(s, x)) },
			func() error { return errorOf(all.Residual.Forward(s, x)) },
			func() error { return errorOf(all.Conv.Forward(s, image)) },
			func() error { return errorOf2(all.Cell.Step(s, x, nil)) },
			func() error { return errorOf(all.GRU.Forward(s, x)) },
			func() error { return errorOf2(all.GRU.Run(s, cube, []*nn.Node{x}, nil)) },
			func() error { return errorOf(rnn.NewScan(all.Cell).Forward(s, row)) },
			func() error { return errorOf(rnn.NewStateful(all.Cell).Forward(s, row)) },
			func() error { return errorOf(all.Heads.Forward(s, x)) },
			func() error { return errorOf(all.Block.Forward(s, cube)) },
			func() error { return errorOf(all.Positions.Forward(s, cube)) },
			func() error { return errorOf(layers.Flatten().Forward(s, row)) },
			func() error { return errorOf(s.Apply("part", layers.Reshape(3), x)) },
		},
		nn.ErrType: {
			func() error { return errorOf(op.Add(x, double)) },
			func() error { return errorOf(op.MatMulT(x, double)) },
			func() error { return errorOf(op.Concat(0, x, double)) },
			func() error { return errorOf(op.Exp(integer)) },
			func() error { return errorOf(op.Softmax(integer, 0)) },
			func() error { return errorOf(op.Scalar(integer, 0.5)) },
			func() error { return errorOf(op.Convert(x, tensor.Dtype{})) },
			func() error { return errorOf(op.IndexSelect(x, 0, row)) },
			func() error { return errorOf(op.ScatterScalar(integer, 0, integer, 0.5, op.ReduceNone)) },
			func() error { return errorOf(op.Grad(nn.Must(op.Sum(x)), integer)) },
			func() error { return errorOf(onehot.NewInput(x.Graph(), tensor.Int, 3)) },
			func() error { return errorOf(attention.Attend(cube, cube, cube, 2, attention.Mask{Lengths: row})) },
			func() error { return errorOf(loss.CrossEntropy()(integer, integer)) },
			func() error { return errorOf(all.Dense.Forward(s, integer)) },
			func() error { return errorOf(all.Bag.Forward(s, x)) },
			func() error { return errorOf2(all.GRU.Run(s, cube, nil, row)) },
		},
		nn.ErrIndex: {
			func() error { return errorOf(op.Slice(x, 0, 1, 4)) },
			func() error { return errorOf(op.Select(x, 1, -5)) },
			func() error { return errorOf(layers.NewEmbeddingBag(5, 2, layers.BagPadding(5)).Forward(s, integer)) },
		},
	}
	model := optest.Must(nn.NewNetworkModel(listing{params: nn.ParamsOf(&all)}))
	optest.Must(model.Program(nn.Evaluation, func(scope *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
		s, x, row, cube, image, integer = scope, in[0], in[1], in[2], in[3], in[4]
		double = nn.Must(op.Convert(x, tensor.Float64))
		for kind, calls := range cases {
			for _, f := range calls {
				checkKindAndLine(t, kind, f)
			}
		}
		return in[:1], nil
	}).Run(nil, optest.Random32(1, 3, 4), optest.Random32(1, 3), optest.Random32(1, 2, 3, 4), optest.Random32(1, 1, 2, 4, 4),
		optest.Of([]int{0, 1, 2}, 3)))
}

// listing is a network that only lists parameters.
type listing struct {
	optest.Func
	params []nn.NamedParam
}

func (l listing) Params() []nn.NamedParam { return l.params }

func errorOf[T any](_ T, err error) error          { return err }
func errorOf2[T, U any](_ T, _ U, err error) error { return err }

func checkKindAndLine(t *testing.T, kind error, f func() error) {
	t.Helper()
	entry := reflect.ValueOf(f).Pointer()
	file, line := runtime.FuncForPC(entry).FileLine(entry)
	place, err := fmt.Sprintf("(at %s:%d)", path.Base(file), line), f()
	for _, k := range []error{nn.ErrShape, nn.ErrType, nn.ErrIndex} {
		if errors.Is(err, k) != errors.Is(kind, k) {
			t.Errorf("%s: error %q, want only the kind %q", place, err, kind)
		}
	}
	if text := fmt.Sprint(err); !strings.HasSuffix(text, place) || strings.Count(text, "(at ") != 1 {
		t.Errorf("error %q, want it to end with %s", text, place)
	}
}
