package cpu

import (
	"math"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

// classifier is the arguments of cross-entropy as slices.
type classifier[T kernel.Float] struct {
	logits, weight []T
	target         indexArray
	classes        int
	signed32       bool // whether the targets are int32
	ignores        bool
	ignore         int
	// A row's loss is -sharp·w[t]·log p[t] - spread·Σc w[c]·log p[c].
	sharp, spread T
	totalWeight   T
	peak, logSum  []T
	divisor       *T
}

func newClassifier[T kernel.Float](k *kernel.Classification) (classifier[T], error) {
	target := indexArrayOf(k.Target)
	rows, saved := target.len, kernel.Elems[T](k.Saved)
	c := classifier[T]{
		logits: kernel.Elems[T](k.Logits), weight: kernel.Elems[T](k.ClassWeight),
		target: target, signed32: k.Target.Dtype == tensor.Int32, classes: k.Classes, ignores: k.Ignores, ignore: k.Ignore,
		sharp: T(1 - k.Smoothing), spread: T(k.Smoothing / float64(k.Classes)), totalWeight: T(k.Classes),
		peak: saved[:rows], logSum: saved[rows : 2*rows], divisor: &saved[2*rows],
	}
	if len(c.weight) > 0 {
		c.totalWeight = vec.Sum(c.weight)
	}
	if !c.ignores || c.ignore >= 0 && c.ignore < c.classes {
		_, err := checkedIndexArray(k.Target, k.Classes) // faster
		return c, err
	}
	for r := range rows {
		if t, counts := c.classOf(r); counts && (t < 0 || t >= c.classes) {
			return c, &kernel.IndexError{Index: int64(t), Position: r, Limit: c.classes}
		}
	}
	return c, nil
}

// classOf returns a row's target, and whether the row counts.
func (c *classifier[T]) classOf(row int) (class int, counts bool) {
	class = c.target.at(row)
	if c.signed32 {
		class = int(int32(class))
	}
	return class, !c.ignores || class != c.ignore
}

func (c *classifier[T]) weightOf(class int) T {
	if len(c.weight) == 0 {
		return 1
	}
	return c.weight[class]
}

// grain counts a row's fixed cost, mostly a logarithm, as so many more classes.
func (c *classifier[T]) grain() int { return mathGrain / (c.classes + 20) }

// blockRows is the most rows that are worked on together.
const blockRows = 64

// block returns where the block of rows that starts at from ends. It stays in the first cache.
func (c *classifier[T]) block(from, to int) int {
	return min(to, from+max(1, min(blockRows, 2048/c.classes)))
}

type crossEntropyWork[T kernel.Float] struct {
	classifier[T]
	losses []T
}

func crossEntropy[T kernel.Float](k kernel.CrossEntropy) error {
	c, err := newClassifier[T](&k.Classification)
	if err != nil {
		return err
	}
	divisor := 0.0
	for r := range c.target.len {
		if t, counts := c.classOf(r); counts {
			divisor += float64(c.weightOf(t))
		}
	}
	*c.divisor = T(divisor)

	loss := kernel.Elems[T](k.Loss)
	if k.Reduction == kernel.ReduceNone {
		split(c.target.len, c.grain(), crossEntropyWork[T]{c, loss})
		return nil
	}
	losses := pool.Borrow[T](c.target.len)
	defer losses.Return()
	split(c.target.len, c.grain(), crossEntropyWork[T]{c, losses.Data})
	loss[0] = c.reduce(k.Reduction, vec.Sum(losses.Data))
	return nil
}

// reduce divides x by the mean's divisor, if there is a mean.
func (c *classifier[T]) reduce(how kernel.Reduction, x T) T {
	switch {
	case how != kernel.ReduceMean:
		return x
	case *c.divisor == 0:
		return 0
	}
	return x / *c.divisor
}

func (k crossEntropyWork[T]) run(from, to int) {
	for r, end := from, from; r < to; r++ {
		if r == end {
			end = k.block(r, to)
			vec.MaxRows(k.peak[r:end], k.logits[r*k.classes:], k.classes)
			vec.SumExpRows(k.logSum[r:], k.logits[r*k.classes:], k.peak[r:end], k.classes)
		}
		x := k.logits[r*k.classes:][:k.classes]
		t, counts := k.classOf(r)
		peak, logSum := k.peak[r], T(math.Log(float64(k.logSum[r])))
		k.logSum[r], k.losses[r] = logSum, 0
		if !counts {
			continue
		}
		k.losses[r] = k.sharp * k.weightOf(t) * (logSum - (x[t] - peak))
		if k.spread != 0 {
			k.losses[r] += k.spread * (k.totalWeight*logSum - k.shiftedSum(x, peak))
		}
	}
}

// shiftedSum returns Σ w·(x - peak). Subtracting first keeps it exact for large logits.
func (c *classifier[T]) shiftedSum(x []T, peak T) T {
	var buffer [256]T
	total := 0.0
	for from := 0; from < len(x); from += len(buffer) {
		shifted := buffer[:min(len(buffer), len(x)-from)]
		vec.BinaryScalar(kernel.Sub, shifted, x[from:], peak)
		if len(c.weight) > 0 {
			vec.Mul(shifted, shifted, c.weight[from:])
		}
		total += float64(vec.Sum(shifted))
	}
	return T(total)
}

type crossEntropyGradWork[T kernel.Float] struct {
	classifier[T]
	reduction      kernel.Reduction
	dLogits, dLoss []T
}

func crossEntropyGrad[T kernel.Float](k kernel.CrossEntropyGrad) error {
	c, err := newClassifier[T](&k.Classification)
	if err != nil {
		return err
	}
	split(c.target.len, c.grain(), crossEntropyGradWork[T]{c, k.Reduction, kernel.Elems[T](k.DLogits), kernel.Elems[T](k.DLoss)})
	return nil
}

func (k crossEntropyGradWork[T]) run(from, to int) {
	var sharps, spreads, scales [blockRows]T
	upstream := k.reduce(k.reduction, k.dLoss[0])
	for from < to {
		end := k.block(from, to)
		for i := range end - from {
			if k.reduction == kernel.ReduceNone {
				upstream = k.dLoss[from+i]
			}
			sharps[i], spreads[i] = 0, upstream*k.spread
			if t, counts := k.classOf(from + i); counts {
				sharps[i] = upstream * k.sharp * k.weightOf(t)
			}
			scales[i] = (sharps[i] + spreads[i]*k.totalWeight) * T(math.Exp(-float64(k.logSum[from+i])))
		}
		vec.ScaledExpRows(k.dLogits[from*k.classes:], k.logits[from*k.classes:], k.peak[from:end], scales[:], k.classes)
		for i := range end - from {
			k.subtractTarget(from+i, sharps[i], spreads[i])
		}
		from = end
	}
}

func (k *crossEntropyGradWork[T]) subtractTarget(row int, sharp, spread T) {
	dx := k.dLogits[row*k.classes:][:k.classes]
	t, counts := k.classOf(row)
	if !counts {
		clear(dx)
		return
	}
	dx[t] -= sharp
	switch {
	case k.spread == 0:
	case len(k.weight) > 0:
		vec.Axpy(dx, -spread, k.weight)
	default:
		vec.BinaryScalar(kernel.Sub, dx, dx, spread)
	}
}
