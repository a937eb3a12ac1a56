//go:build (amd64 || arm64) && !purego

package cpu

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"syscall"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/lines"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/testkit/geometrytest"
)

// fenced makes the operands of a random call. Each touches a page that may not be read or written,
// as the assembly checks no bounds and a stray access would otherwise pass unseen.
type fenced[T kernel.Float] struct {
	*rand.Rand
	t       *rapid.T
	atEnd   bool
	results [][]T
}

func fence[E any, T kernel.Float](f *fenced[T], n int) []E {
	page, size := syscall.Getpagesize(), n*int(unsafe.Sizeof(*new(E)))
	all, err := syscall.Mmap(-1, 0, (size/page+3)*page, syscall.PROT_NONE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	f.check(err)
	f.t.Cleanup(func() { f.check(syscall.Munmap(all)) })
	open := all[page : len(all)-page]
	if f.check(syscall.Mprotect(open, syscall.PROT_READ|syscall.PROT_WRITE)); f.atEnd {
		open = open[len(open)-size:]
	}
	return unsafe.Slice((*E)(unsafe.Pointer(&open[0])), n)
}

func (f *fenced[T]) check(err error) {
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fenced[T]) flip() bool { return f.IntN(2) == 0 }

// upTo favours small sizes.
func (f *fenced[T]) upTo(n int) int { return 1 + f.IntN(1+f.IntN(n)) }

func (f *fenced[T]) in(n int) kernel.Buffer {
	values := fence[T](f, n)
	for i := range values {
		values[i] = T(2*f.Float64() - 1)
	}
	return kernel.HostBuffer(values)
}

func (f *fenced[T]) optional(operand func(int) kernel.Buffer, n int) kernel.Buffer {
	if f.flip() {
		return kernel.Buffer{}
	}
	return operand(n)
}

// out starts as NaN, so that an element that is left out shows.
func (f *fenced[T]) out(n int) kernel.Buffer {
	values := fence[T](f, n)
	for i := range values {
		values[i] = T(math.NaN())
	}
	f.results = append(f.results, values)
	return kernel.HostBuffer(values)
}

func (f *fenced[T]) indices(n, limit int) kernel.Buffer {
	values := fence[int](f, n)
	for i := range values {
		values[i] = f.IntN(limit)
	}
	return kernel.HostBuffer(values)
}

// keep adds integers to the results.
func (f *fenced[T]) keep(indices kernel.Buffer) {
	x, values := indexArrayOf(indices), make([]T, indices.Len)
	for i := range values {
		values[i] = T(x.at(i))
	}
	f.results = append(f.results, values)
}

func (f *fenced[T]) window(size, stride int) kernel.Window {
	pad := func() []int { return []int{f.IntN(3) * f.IntN(2), f.IntN(3) * f.IntN(2)} }
	w, err := kernel.Sliding{Kernel: []int{size, size}, Stride: []int{stride, stride}, Dilation: []int{1, 1},
		PadBegin: pad(), PadEnd: pad()}.Over([]int{size - 1 + f.upTo(70), size - 1 + f.upTo(70)})
	f.check(err)
	return w
}

func (f *fenced[T]) convolution() {
	g := kernel.ConvGeometry{Window: f.window(f.upTo(5), f.upTo(3)), Batch: f.upTo(3), Groups: 1, InChannels: f.upTo(20), OutChannels: f.upTo(20)}
	if f.flip() {
		g.Window, g.Groups, g.OutChannels = f.window(3, 1+f.IntN(2)), g.InChannels, g.InChannels
		if f.flip() { // each height has a kernel of its own
			g.Window = f.window(1+f.IntN(lines.MaxHeight), 1)
		}
	}
	xs, ys, ws := g.Batch*g.InChannels*g.In.Volume(), g.Batch*g.OutChannels*g.Out.Volume(), g.OutChannels*g.GroupIn()*g.Kernel.Volume()
	x, w, dy := f.in(xs), f.in(ws), f.in(ys)
	if f.flip() {
		w.Memo = new(kernel.Memo)
	}
	f.check(kernel.Run(Backend, kernel.Conv{ConvGeometry: g, Y: f.out(ys), X: x, W: w, Bias: f.optional(f.in, g.OutChannels)}))
	f.check(kernel.Run(Backend, kernel.ConvInputGrad{ConvGeometry: g, DX: f.out(xs), DY: dy, W: w, Bias: f.optional(f.in, g.InChannels)}))
	f.check(kernel.Run(Backend, kernel.ConvWeightGrad{ConvGeometry: g, DW: f.out(ws), DBias: f.optional(f.out, g.OutChannels), X: x, DY: dy}))
}

func (f *fenced[T]) pooling() {
	g := kernel.PoolGeometry{Window: f.window(1+f.upTo(3), 1+f.IntN(3)), Planes: f.upTo(20)}
	switch f.IntN(4) {
	case 0:
		g.Window = f.window(2, 2)
	case 1:
		g.Adaptive, g.Out = true, kernel.Spatial{1, f.upTo(30), f.upTo(30)}
	case 2:
		g.Adaptive, g.In, g.Out = true, kernel.Spatial{1, f.upTo(20), f.upTo(20)}, kernel.Spatial{1, 1, 1}
	}
	xs, ys, countPad := g.Planes*g.In.Volume(), g.Planes*g.Out.Volume(), f.flip()
	x, winners := f.in(xs), kernel.HostBuffer(fence[int32](f, ys))
	f.check(kernel.Run(Backend, kernel.MaxPool{PoolGeometry: g, Y: f.out(ys), X: x, Winner: winners}))
	f.check(kernel.Run(Backend, kernel.MaxPoolGrad{PoolGeometry: g, DX: f.out(xs), DY: f.in(ys), Winner: winners}))
	f.check(kernel.Run(Backend, kernel.AvgPool{PoolGeometry: g, Y: f.out(ys), X: x, CountPad: countPad}))
	f.check(kernel.Run(Backend, kernel.AvgPoolGrad{PoolGeometry: g, DX: f.out(xs), DY: f.in(ys), CountPad: countPad}))
}

func (f *fenced[T]) resampling() {
	size := func() kernel.Spatial { return kernel.Spatial{1, f.upTo(90), f.upTo(90)} }
	g := kernel.ResampleGeometry{Sampling: kernel.Sampling(f.IntN(int(kernel.Corners) + 1)), Planes: f.upTo(10), In: size(), Out: size()}
	switch {
	case g.Sampling < kernel.Reverse:
		g.Shift = kernel.Spatial{0, f.IntN(9), f.IntN(9)}
	case g.Sampling == kernel.Reverse:
		g.Out = g.In
	case f.flip():
		g.Out = kernel.Spatial{1, 2 * g.In[1], 2 * g.In[2]}
	}
	xs, ys := g.Planes*g.In.Volume(), g.Planes*g.Out.Volume()
	f.check(kernel.Run(Backend, kernel.Resample{ResampleGeometry: g, Y: f.out(ys), X: f.in(xs)}))
	f.check(kernel.Run(Backend, kernel.ResampleGrad{ResampleGeometry: g, DX: f.out(xs), DY: f.in(ys)}))
}

func (f *fenced[T]) normalisation() {
	p := kernel.Planes{Batch: f.upTo(40), Channels: f.upTo(30), Plane: f.upTo(150)}
	if f.flip() {
		p.Batch, p.Plane = f.upTo(700), f.upTo(4)
	}
	n := p.Batch * p.Channels * p.Plane
	k := kernel.NormPlanes{Planes: p, X: f.in(n), Mean: f.out(p.Sets()), Spread: f.out(p.Sets()), Weight: f.in(p.Channels),
		Epsilon: 0.1, Fixed: f.flip(), ReLU: f.flip()}
	f.check(kernel.Run(Backend, kernel.Moments{Planes: p, Mean: k.Mean, Scale: k.Spread, X: k.X, Epsilon: k.Epsilon}))
	f.check(kernel.Run(Backend, kernel.PlaneNorm{NormPlanes: k, Y: f.out(n), Bias: f.optional(f.in, p.Channels), Residual: f.optional(f.in, n)}))
	grad := kernel.PlaneNormGrad{NormPlanes: k, DX: f.out(n), DWeight: f.out(p.Channels), DBias: f.out(p.Channels), DY: f.in(n)}
	if k.ReLU {
		grad.Y, grad.DSum = f.in(n), f.out(n)
	}
	f.check(kernel.Run(Backend, grad))
}

func (f *fenced[T]) rowNormalisation() {
	rows, width := f.upTo(40), f.upTo(300)
	n := rows * width
	k := kernel.NormRows{X: f.in(n), Weight: f.in(width), Moments: f.out(2 * rows), Width: width, Epsilon: 0.1, RMS: f.flip()}
	f.check(kernel.Run(Backend, kernel.RowNorm{NormRows: k, Y: f.out(n), Bias: f.in(width)}))
	f.check(kernel.Run(Backend, kernel.RowNormGrad{NormRows: k, DX: f.out(n), DWeight: f.out(width), DBias: f.out(width), DY: f.in(n)}))
}

func (f *fenced[T]) rotation() {
	k, rows := kernel.Rotate{Heads: f.upTo(4), Pairs: f.upTo(70), Back: f.flip()}, f.upTo(9)
	k.Depth = 2*k.Pairs + f.IntN(2)*f.IntN(9)
	k.Width = (k.Heads + f.IntN(2)) * k.Depth
	k.Dst, k.Src, k.Cos, k.Sin = f.out(rows*k.Width), f.in(rows*k.Width), f.in(rows*k.Pairs), f.in(rows*k.Pairs)
	f.check(kernel.Run(Backend, k))
}

func (f *fenced[T]) classification() {
	rows, classes, inner, log := f.upTo(150), f.upTo(150), 1+f.IntN(2)*f.IntN(20), f.flip()
	n := rows * classes
	y := f.out(n * inner)
	f.check(kernel.Run(Backend, kernel.Softmax{Y: y, X: f.in(y.Len), Width: classes, Inner: inner, Log: log}))
	f.check(kernel.Run(Backend, kernel.SoftmaxGrad{DX: f.out(y.Len), DY: f.in(y.Len), Y: y, Width: classes, Inner: inner, Log: log}))
	k := kernel.Classification{Logits: f.in(n), Target: f.indices(rows, classes), Classes: classes, Ignores: f.IntN(2) == 1,
		Smoothing: float64(f.IntN(2)) / 8, Reduction: kernel.ReduceNone, Saved: f.in(2*rows + 1)}
	f.check(kernel.Run(Backend, kernel.CrossEntropy{Classification: k, Loss: f.out(rows)}))
	f.check(kernel.Run(Backend, kernel.CrossEntropyGrad{Classification: k, DLogits: f.out(n), DLoss: f.in(rows)}))
	best := f.indices(rows, 1)
	f.check(kernel.Run(Backend, kernel.ArgMax{Index: best, X: k.Logits, Classes: classes}))
	f.keep(best)
}

func (f *fenced[T]) lookUp() {
	rows, width, bags, bag := f.upTo(9), f.upTo(200), f.upTo(90), f.upTo(90)
	table := f.in(rows * width)
	f.check(kernel.Run(Backend, kernel.TakeRows{Dst: f.out(bags * width), Src: table, Index: f.indices(bags, rows), Outer: 1, Rows: rows, Width: width}))
	shares := f.in(bags * bag)
	clear(kernel.Elems[T](shares)[f.IntN(shares.Len):])
	f.check(kernel.Run(Backend, kernel.MixRows{Dst: f.out(bags * width), Table: table, Index: f.indices(bags*bag, rows), Share: shares, Bag: bag, Width: width}))
}

func (f *fenced[T]) product() {
	k := kernel.MatMul{Batch: 1, M: f.upTo(250), N: f.upTo(300), K: f.upTo(300), TransA: f.flip(), TransB: f.flip()}
	k.A, k.B, k.C, k.Bias = f.in(k.M*k.K), f.in(k.K*k.N), f.out(k.M*k.N), f.optional(f.in, k.N)
	f.check(kernel.Run(Backend, k))
}

func (f *fenced[T]) recurrence() {
	k := kernel.Recurrence{Cell: []kernel.Cell{kernel.TanhCell, kernel.LSTMCell, kernel.GRUCell}[f.IntN(3)],
		Steps: f.upTo(5), Batch: f.upTo(50), Hidden: f.upTo(150), Reverse: f.flip()}
	states, all, width := k.Batch*k.Hidden, k.Steps*k.Batch*k.Hidden, k.Width()
	k.Weight, k.Gates, k.Previous = f.in(k.Hidden*width), f.in(k.Steps*k.Batch*width), f.out(all)
	for i, w := range kernel.Elems[T](k.Weight) {
		kernel.Elems[T](k.Weight)[i] = w / 8
	}
	if f.flip() {
		k.Lengths = f.indices(k.Batch, k.Steps+1)
	}
	if k.Cell != kernel.TanhCell {
		k.Extra = f.in(all)
	}
	forward := kernel.Recur{Recurrence: k, X: f.in(k.Gates.Len), InputBias: f.optional(f.in, width), HiddenBias: f.optional(f.in, width),
		H0: f.optional(f.in, states), Y: f.out(all), H: f.out(states)}
	backward := kernel.RecurGrad{Recurrence: k, DY: f.optional(f.in, all), DH: f.in(states), DX: f.out(k.Gates.Len), DH0: f.optional(f.out, states)}
	switch k.Cell {
	case kernel.LSTMCell:
		forward.C0, forward.C, backward.DC, backward.DC0 = f.optional(f.in, states), f.out(states), f.optional(f.in, states), f.out(states)
	case kernel.GRUCell:
		backward.DProduct = f.out(k.Gates.Len)
	}
	f.check(kernel.Run(Backend, forward))
	f.check(kernel.Run(Backend, backward))
}

func (f *fenced[T]) gridSample() {
	g := geometrytest.Grid(f.Rand)
	xs, ys, grid := g.Batch*g.Channels*g.Plane(), g.Batch*g.Channels*g.Points, f.in(g.Batch*g.Points*g.Rank)
	for i := range grid.Len {
		kernel.Elems[T](grid)[i] *= []T{1, 1, 4, 1e20}[f.IntN(4)]
	}
	f.check(kernel.Run(Backend, kernel.GridSample{GridGeometry: g, Y: f.out(ys), X: f.in(xs), Grid: grid}))
	f.check(kernel.Run(Backend, kernel.GridSampleGrad{GridGeometry: g, DX: f.out(xs), DY: f.in(ys), Grid: grid}))
}

func (f *fenced[T]) lines() {
	outer, length, inner := f.upTo(9), f.upTo(90), []int{1, f.upTo(200)}[f.IntN(2)]
	x := f.in(outer * length * inner)
	for i, v := range kernel.Elems[T](x) {
		kernel.Elems[T](x)[i] = 1 + v/8
	}
	f.check(kernel.Run(Backend, kernel.Product{Dst: f.out(outer * inner), X: x, Outer: outer, Len: length, Inner: inner}))
	f.check(kernel.Run(Backend, kernel.Flip{Dst: f.out(x.Len), Src: x, Len: length}))
}

// largestFinite returns the largest finite magnitude, which counts as 1 at least.
func largestFinite[T kernel.Float](values []T) float64 {
	largest := 1.0
	for _, v := range values {
		if size := math.Abs(float64(v)); size > largest && size <= math.MaxFloat64 {
			largest = size
		}
	}
	return largest
}

func staysInBounds[T kernel.Float](t *testing.T, tolerance float64) {
	for name, call := range map[string]func(*fenced[T]){
		"convolution": (*fenced[T]).convolution, "pooling": (*fenced[T]).pooling, "resampling": (*fenced[T]).resampling,
		"normalisation": (*fenced[T]).normalisation, "classification": (*fenced[T]).classification,
		"look-up": (*fenced[T]).lookUp, "product": (*fenced[T]).product, "recurrence": (*fenced[T]).recurrence,
		"grid sample": (*fenced[T]).gridSample, "lines": (*fenced[T]).lines,
		"row normalisation": (*fenced[T]).rowNormalisation, "rotation": (*fenced[T]).rotation,
	} {
		t.Run(fmt.Sprintf("%s of %T", name, T(0)), rapid.MakeCheck(func(t *rapid.T) {
			defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
			seed := rapid.Uint64().Draw(t, "seed")
			run := func(atEnd bool) [][]T {
				f := &fenced[T]{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, atEnd: atEnd}
				call(f)
				return f.results
			}
			var want [][]T
			isa.Portably(func() { want = run(true) })
			for _, atEnd := range []bool{true, false} {
				for i, got := range run(atEnd) {
					limit := tolerance * largestFinite(want[i])
					for at := range got {
						if near := got[at] == want[i][at] || math.Abs(float64(got[at]-want[i][at])) <= limit; !near {
							t.Fatalf("element %d of result %d is %v, want %v", at, i, got[at], want[i][at])
						}
					}
				}
			}
		}))
	}
}

func TestAssemblyStaysWithinItsOperands(t *testing.T) {
	staysInBounds[float32](t, 2e-4)
	staysInBounds[float64](t, 1e-9)
}
