// Package convolve is fast convolution of floats, and its gradients. Complex numbers and integers go by way of floats.
//
// A pass is read as a problem: weighted sums over src that make dst. It is computed a box of dst at
// a time, in memory that fits the cache, where a line holds one element of several channels. A model
// of the costs picks among the methods (implicit, planar and winograd) and cuts the work into tasks.
// Most 1x1 and depthwise 3x3 filters need no such copies, and go their own ways. Denormals may count as zero.
//
// Winograd's method mixes the elements of a tile, so each result has rounding errors from beyond its
// window. It is therefore not used for sequences, and two kinds of result are mended afterwards: those
// whose terms are all zero, and those that are not finite. Gradients may multiply weights by padding,
// as the forward pass does.
package convolve

import (
	"sync"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/cpu/gemm"
	"github.com/nn/nn/internal/cpu/lines"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

// Kernels is the kernels for elements of type T. It is safe for concurrent use.
type Kernels[T kernel.Float] struct {
	routines  *lines.Routines[T]
	cache     planCache[T]
	scratches sync.Pool
}

// New returns the kernels for this processor.
func New[T kernel.Float]() *Kernels[T] { return &Kernels[T]{routines: lines.New[T]()} }

var floats32, floats64 = New[float32](), New[float64]()

// Register gives host the kernels for floats, and for the complex types made of them.
func Register(host *kernel.Backend) {
	register(host, floats32, tensor.Complex64)
	register(host, floats64, tensor.Complex128)
}

func register[T kernel.Float](host *kernel.Backend, k *Kernels[T], complexType kernel.Dtype) {
	dt := dtype.Of[T]()
	kernel.Implement(host, dt, k.Conv)
	kernel.Implement(host, dt, k.ConvInputGrad)
	kernel.Implement(host, dt, k.ConvWeightGrad)
	kernel.Implement(host, dt, k.ConvPool)
	kernel.Implement(host, dt, k.ConvPoolGrad)
	registerComplex(host, complexType, k)
}

func keyOf(g *kernel.ConvGeometry, which pass) planKey {
	return planKey{ConvGeometry: *g, pass: which, workers: pool.Workers()}
}

func (k *Kernels[T]) newJob(key planKey, dst, src, w, bias kernel.Buffer) *job[T] {
	elems := kernel.Elems[T]
	key.fixed = w.Memo != nil && !key.pass.ofWeights()
	j := &job[T]{plan: k.cache.get(k.routines, key), dst: elems(dst), src: elems(src), bias: elems(bias)}
	j.takeWeights(w)
	if j.packedOnce {
		j.panels = k.packOnce(j, key.ConvGeometry, w)
	}
	return j
}

// Conv implements kernel.Conv.
func (k *Kernels[T]) Conv(c kernel.Conv) error {
	switch g, elems, plane := &c.ConvGeometry, kernel.Elems[T], c.Out.Volume(); {
	case suitsSliding[T](g):
		defer widen[T](&c.W).Return()
		slideForward[T](&c)
	case suitsSubsampling(g):
		return k.convSubsampled(c)
	case suitsProducts[T](g):
		defer widen[T](&c.W).Return()
		multiplyImages(gemm.Product[T]{M: g.OutChannels, N: plane, K: g.InChannels, A: gemm.Rows(elems(c.W), g.InChannels),
			B: gemm.Rows(elems(c.X), plane), C: elems(c.Y), CStride: plane, RowBias: elems(c.Bias), Fn: c.Fn,
			MayRound: c.MayRound}, g.Batch)
	default:
		k.produce(k.newJob(keyOf(g, forward).rounding(c.MayRound), c.Y, c.X, c.W, c.Bias), c.Fn)
	}
	return nil
}

// ConvInputGrad implements kernel.ConvInputGrad.
func (k *Kernels[T]) ConvInputGrad(c kernel.ConvInputGrad) error {
	switch g, elems, plane := &c.ConvGeometry, kernel.Elems[T], c.In.Volume(); {
	case suitsSliding[T](g):
		defer widen[T](&c.W).Return()
		slideInputGrad[T](&c)
	case suitsProducts[T](g):
		defer widen[T](&c.W).Return()
		multiplyImages(gemm.Product[T]{M: g.InChannels, N: plane, K: g.OutChannels, A: gemm.Columns(elems(c.W), g.InChannels),
			B: gemm.Rows(elems(c.DY), plane), C: elems(c.DX), CStride: plane, RowBias: elems(c.Bias), Fn: c.Fn,
			MayRound: c.MayRound}, g.Batch)
	default:
		k.produce(k.newJob(keyOf(g, inputGrad).rounding(c.MayRound), c.DX, c.DY, c.W, c.Bias), c.Fn)
	}
	return nil
}

func (k *Kernels[T]) produce(j *job[T], fn kernel.Activation) {
	defer j.loan.Return()
	j.fn = fn
	k.run(j, (*job[T]).produceTask)
}

// ConvWeightGrad implements kernel.ConvWeightGrad.
func (k *Kernels[T]) ConvWeightGrad(c kernel.ConvWeightGrad) error {
	key := keyOf(&c.ConvGeometry, weightGrad).rounding(c.MayRound)
	if suitsSliding[T](&c.ConvGeometry) {
		slideWeightGrad[T](&c)
		if allFinite(kernel.Elems[T](c.DW)) {
			return nil
		}
		key.plain = true
	}
	k.weightGrad(key, &c, nil, nil)
	return nil
}

// weightGrad runs the pass by its best plan, and again by the plain one if that may have spread a NaN or
// an infinity to other taps, or left zeros unmended. choice and whole are those of a job.
func (k *Kernels[T]) weightGrad(key planKey, c *kernel.ConvWeightGrad, choice, whole []T) {
	j := k.newJob(key, c.DY, c.X, c.DW, c.DBias)
	j.choice, j.whole = choice, whole
	if j.backward {
		sumPlanes(j.bias, j.dst, c.Out.Volume())
		j.src, j.dst, j.bias = j.dst, j.src, nil
	}
	k.sumShards(j)
	if !j.isPlain() && (j.unmended.Load() || !allFinite(j.w)) {
		key.plain = true
		k.weightGrad(key, c, choice, whole)
	}
}

// ConvPool implements kernel.ConvPool, and does not touch Whole.
func (k *Kernels[T]) ConvPool(c kernel.ConvPool) error {
	trimToSquares(&c.Window)
	j := k.newJob(keyOf(&c.ConvGeometry, pooledForward).rounding(c.MayRound), c.Y, c.X, c.W, c.Bias)
	j.choice = kernel.Elems[T](c.Choice)
	k.produce(j, c.Fn)
	return nil
}

// ConvPoolGrad implements kernel.ConvPoolGrad, and touches Whole only for DX.
func (k *Kernels[T]) ConvPoolGrad(c kernel.ConvPoolGrad) error {
	trimToSquares(&c.Window)
	key, choice := keyOf(&c.ConvGeometry, pooledWeightGrad).rounding(c.MayRound), kernel.Elems[T](c.Choice)
	var whole []T
	if !c.DX.IsZero() {
		whole = kernel.Elems[T](c.Whole)
	}
	if c.DW.IsZero() {
		j := k.newJob(key, c.DY, c.X, c.DW, c.DBias)
		j.choice, j.whole = choice, whole
		k.run(j, (*job[T]).unpoolTask)
	} else {
		k.weightGrad(key, &kernel.ConvWeightGrad{DW: c.DW, DBias: c.DBias, X: c.X, DY: c.DY}, choice, whole)
	}
	if c.DX.IsZero() {
		return nil
	}
	return k.ConvInputGrad(kernel.ConvInputGrad{ConvGeometry: c.ConvGeometry, DX: c.DX, DY: c.Whole, W: c.W,
		MayRound: c.MayRound})
}

// sumShards runs a weight gradient. Shards are summed in order, so the result does not
// depend on which worker ran them.
func (k *Kernels[T]) sumShards(j *job[T]) {
	shares := pool.Borrow[T]((j.shards - 1) * (len(j.w) + len(j.bias)))
	defer shares.Return()
	j.shares = shares.Data
	k.run(j, (*job[T]).gradTask)
	if j.shards > 1 {
		j.addShares()
	}
}

func (k *Kernels[T]) run(j *job[T], do func(*job[T], *scratch[T], task)) {
	m, parts := j.base(), j.tasks()
	if j.workers == 1 {
		parts = 1
	}
	pool.RunWith(parts, m.needs.total(j.slab, m.Lanes), func(part int, memory []T) {
		defer flushDenormals().restore()
		s, ok := k.scratches.Get().(*scratch[T])
		if !ok {
			s = new(scratch[T])
		}
		defer k.scratches.Put(s)
		for i, end := pool.Span(j.tasks(), parts, part); i < end; i++ {
			t := j.task(i)
			s.carve(memory, &m.needs, t.bundles, m.Lanes)
			do(j, s, t)
		}
	})
}

// sumGrain is the number of elements that are worth another worker's adding.
const sumGrain = 1 << 15

// sumPlanes sums dy [batch, len(sums), plane] over its first and last axes.
func sumPlanes[T kernel.Float](sums, dy []T, plane int) {
	pool.For(len(sums), sumGrain*len(sums)/len(dy), func(from, to int) {
		for c := from; c < to; c++ {
			total := 0.0
			for at := c * plane; at < len(dy); at += len(sums) * plane {
				total += float64(vec.Sum(dy[at:][:plane]))
			}
			sums[c] = T(total)
		}
	})
}
