// Package composed has losses that users build from sums and means, for the tests of accumulation and of ranks.
package composed

import (
	"math"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/op"
	"github.com/nn/nn/train"
)

// Net maps [n, 3] to [n, 4].
func Net() nn.Layer { return nn.Chain(layers.NewDense(3, 5), layers.Tanh(), layers.NewDense(5, 4)) }

// Dataset has inputs, classes, float targets and a mask. Some batches have only the ignored class, 2.
func Dataset() data.Dataset {
	const n = 11
	classes := optest.Of([]int{0, 1, 2, 2, 3, 2, 0, 1, 3, 3, 1}, n)
	mask := optest.Of([]float64{1, 1, 3, 1, 2, 1, 1, 4, 1, 1, 2}, n, 1)
	return optest.Must(data.Arrays(optest.Random(1, n, 3), classes, optest.Random(2, n, 4), mask))
}

// batch is the output of Net, and the rest of a batch of Dataset.
type batch struct {
	scope                    *nn.Scope
	y, classes, target, mask *nn.Node
}

type node = *nn.Node

var must = nn.Must

func (b batch) ce(options ...loss.ClassOption) node {
	return must(loss.CrossEntropy(append(options, loss.Ignore(2))...)(b.y, b.classes))
}

func (b batch) errors() node  { return must(loss.MSE(loss.None)(b.y, b.target)) }
func (b batch) rows() float64 { return float64(b.y.Shape()[0]) }

// kept is a mask of 0 and 1 that leaves some batches empty, and keptErrors the sum of the errors under it.
func (b batch) kept() node       { return must(op.Greater(b.mask, must(op.Scalar(b.mask, 1)))) }
func (b batch) keptErrors() node { return sum(mul(b.errors(), b.kept())) }

func (b batch) labels() node { return must(op.Of(b.target).Greater(0).Node()) }

// ctc reads a row as two steps of two classes, with the steps first. A sample's label is 1 or absent.
func (b batch) ctc(options ...loss.CTCOption) node {
	steps := must(op.Of(b.y).Reshape(-1, 2, 2).Permute(1, 0, 2).Node())
	return must(loss.CTC(options...)(steps, must(op.Convert(b.kept(), tensor.Int))))
}

// weights is a node that reads a parameter and no sample.
func (b batch) weights() node {
	return must(op.Pow(b.scope.Param(paramsOf(b.scope)[0].Param), 2))
}

func add(x, y node) node            { return must(op.Add(x, y)) }
func mul(x, y node) node            { return must(op.Mul(x, y)) }
func div(x, y node) node            { return must(op.Div(x, y)) }
func sum(x node, axes ...int) node  { return must(op.Sum(x, axes...)) }
func mean(x node, axes ...int) node { return must(op.Mean(x, axes...)) }
func times(c float64, x node) node  { return mul(must(op.Scalar(x, c)), x) }
func over(x node, c float64) node   { return div(x, must(op.Scalar(x, c))) }
func scaled(c float64, x node) node { return must(op.Scale(x, c)) }
func kl(b batch) node               { return must(op.Sub(must(op.Exp(b.y)), b.y)) }

var losses = map[string]func(batch) node{
	"ctc":                           func(b batch) node { return b.ctc() },
	"a scaled ctc and a summed one": func(b batch) node { return add(times(0.3, b.ctc()), b.ctc(loss.Sum)) },
	"focal": func(b batch) node {
		return must(loss.Focal(2, loss.Ignore(2), loss.ClassWeights(1, 2, 3, 4))(b.y, b.classes))
	},
	"binary focal and weighted bce": func(b batch) node {
		return add(must(loss.BinaryFocal(1.5, loss.Alpha(0.25))(b.y, b.labels())),
			must(loss.BCEWithLogits(loss.PositiveWeight(1, 2, 3, 4), loss.Sum)(b.y, b.labels())))
	},
	"dice": func(b batch) node {
		return add(b.ce(), must(loss.Dice(1, loss.Ignore(2), loss.ClassWeights(1, 2, 3, 4))(b.y, b.classes)))
	},
	"binary dice":             func(b batch) node { return must(loss.BinaryDice(1)(b.y, b.labels())) },
	"triplet":                 func(b batch) node { return must(loss.Triplet(1)(b.y, b.target, must(op.Flip(b.y, 1)))) },
	"a scaled mean":           func(b batch) node { return times(0.5, b.ce()) },
	"a scaled sum":            func(b batch) node { return times(0.5, b.ce(loss.Sum)) },
	"two sums":                func(b batch) node { return add(b.ce(loss.Sum), sum(kl(b))) },
	"a mean and a sum":        func(b batch) node { return must(op.Sub(b.ce(), times(0.01, sum(kl(b))))) },
	"means of other counts":   func(b batch) node { return add(b.ce(loss.ClassWeights(1, 2, 3, 4)), times(2, mean(b.errors()))) },
	"a scaled mixture":        func(b batch) node { return over(add(b.ce(), sum(b.errors())), 3) },
	"a sum over its rows":     func(b batch) node { return over(add(b.ce(loss.Sum), sum(kl(b))), b.rows()) },
	"terms over their rows":   func(b batch) node { return sum(add(over(b.errors(), b.rows()), kl(b))) },
	"a mean times its rows":   func(b batch) node { return times(b.rows(), mean(b.errors())) },
	"a mean of row sums":      func(b batch) node { return mean(add(sum(b.errors(), 1), times(0.3, sum(kl(b), 1)))) },
	"a sum of row means":      func(b batch) node { return sum(mean(b.errors(), 1)) },
	"a sum of batch means":    func(b batch) node { return sum(mean(b.errors(), 0)) },
	"vectors of both kinds":   func(b batch) node { return sum(add(mean(b.errors(), 0), sum(kl(b), 0))) },
	"a stack of losses":       func(b batch) node { return mean(must(op.Stack(0, b.ce(), sum(kl(b))))) },
	"a masked mean":           func(b batch) node { return add(div(sum(mul(b.errors(), b.mask)), sum(b.mask)), b.ce()) },
	"a ratio of means":        func(b batch) node { return div(mean(mul(b.errors(), b.mask)), mean(b.mask)) },
	"a sum and a penalty":     func(b batch) node { return add(b.ce(loss.Sum), times(0.1, sum(b.weights()))) },
	"a mean and a penalty":    func(b batch) node { return add(times(0.1, sum(b.weights())), b.ce()) },
	"a learned factor":        func(b batch) node { return mul(mean(b.weights()), add(sum(kl(b)), b.ce())) },
	"a constant":              func(b batch) node { return add(sum(kl(b)), must(op.Scalar(b.y, 7))) },
	"a term with factor 0":    func(b batch) node { return add(times(0, sum(kl(b))), b.ce()) },
	"a sum scaled by 1/rows":  func(b batch) node { return scaled(1/b.rows(), b.ce(loss.Sum)) },
	"a sum scaled by -1/rows": func(b batch) node { return scaled(-1/b.rows(), sum(mul(b.y, b.target))) },
	"a mean scaled by rows":   func(b batch) node { return scaled(b.rows(), mean(b.errors())) },
	"weights over the rows":   func(b batch) node { return sum(mul(b.errors(), over(b.mask, b.rows()))) },
	"weights that sum to 1":   func(b batch) node { return sum(mul(b.errors(), div(b.mask, sum(b.mask)))) },
	"weights of mean 1":       func(b batch) node { return mean(mul(div(b.mask, mean(b.mask)), b.errors())) },
	"a count of integers": func(b batch) node {
		return div(sum(b.errors()), must(op.Convert(sum(must(op.Convert(b.mask, tensor.Int))), b.y.Dtype())))
	},
	"a count and an epsilon": func(b batch) node {
		return div(b.keptErrors(), add(must(op.StopGradient(sum(b.kept()))), must(op.Scalar(b.y, 1e-12))))
	},
	"a count of at least 1": func(b batch) node {
		return div(b.keptErrors(), must(op.Clamp(sum(b.kept()), 1, math.Inf(1))))
	},
	"a count or else 1": func(b batch) node {
		count := sum(b.kept())
		some := must(op.Greater(count, must(op.Scalar(count, 0))))
		return div(b.keptErrors(), must(op.Where(some, count, must(op.Scalar(count, 1)))))
	},
	"the larger of a count and 1": func(b batch) node { return must(op.Of(b.keptErrors()).Div(op.Of(b.kept()).Sum().Maximum(1)).Node()) },
	"the larger of an integer count and 1": func(b batch) node {
		count := op.Of(b.kept()).Convert(tensor.Bool).Sum().Maximum(1).Convert(b.y.Dtype())
		return div(b.keptErrors(), must(count.Node()))
	},
	"a count with its axes":     func(b batch) node { return sum(div(b.errors(), sum(b.mask, op.KeepAxes))) },
	"a repeated count":          func(b batch) node { return sum(div(b.errors(), must(op.Expand(sum(b.mask), b.y.Shape()...)))) },
	"the reciprocal of a count": func(b batch) node { return sum(mul(must(op.Reciprocal(sum(b.mask))), b.errors())) },
	"counts of rows and of all": func(b batch) node {
		rows := div(b.errors(), sum(b.mask, 1, op.KeepAxes))
		return add(mean(rows), sum(div(kl(b), sum(b.mask, op.KeepAxes))))
	},
	"squeezed counts of rows": func(b batch) node {
		return mean(div(sum(b.errors(), 1), must(op.Squeeze(b.mask))))
	},
	"a mean of squeezed rows": func(b batch) node { return mean(must(op.Squeeze(sum(b.errors(), 1, op.KeepAxes)))) },
	"a mean of a sum":         func(b batch) node { return mean(sum(b.errors())) },
	"shares moved about": func(b batch) node {
		shares := op.Of(b.errors()).Div(b.rows()).Flip(1).Pad(op.PadZeros, 1, 0).SliceStep(1, 0, 5, 2).CumSum(1)
		return sum(must(op.Of(b.kept()).Where(shares, 0).MatMul(op.From(op.Ones(b.y.Graph(), b.y.Dtype(), 3))).Node()))
	},
	"einsums": func(b batch) node {
		count := must(op.Einsum(b.mask, "bi->"))
		return add(div(must(op.Einsum(b.errors(), "bi,bi->", b.mask)), count), must(op.Einsum(b.y, "bi,bi->", b.y)))
	},
	"an einsum over only the samples": func(b batch) node { return must(op.Einsum(sum(b.errors(), 1), "b->")) },
	"a mean for each column": func(b batch) node {
		total := sum(kl(b))
		for i := range 12 {
			total = add(total, mean(must(op.Slice(b.errors(), 1, i%4, i%4+1))))
		}
		return total
	},
}

// Losses returns observers for a model of Net, by name.
func Losses() map[string]train.Observer {
	observers := map[string]train.Observer{}
	for name, cost := range losses {
		observers[name] = func(s *nn.Scope, in []*nn.Node) (train.Observation, error) {
			y := optest.Must(s.Forward(in[0]))[0]
			return train.Observation{Loss: cost(batch{s, y, in[1], in[2], in[3]})}, nil
		}
	}
	return observers
}

func paramsOf(s *nn.Scope) []nn.NamedParam { return (*nn.Model)((*engine.Scope)(s).Model()).Params() }
