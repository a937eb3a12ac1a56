//go:build gpu

package cuda

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"testing"
	"unsafe"

	"gorgonia.org/cu"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/cpu"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openGPU(ordinal int, options ...Option) *gpu {
	return kernel.Of(must(Open(ordinal, options...))).Memory.(*gpu)
}

// testGPUs is one unordered device, which may use cuBLAS and cuDNN, and one that keeps order and may not.
// On the stand-in driver the second also runs its threads backwards.
var testGPUs = sync.OnceValue(func() []*gpu {
	return []*gpu{openGPU(0, Unordered(), CuBLAS12()), openGPU(min(1, must(cu.NumDevices())-1), OwnKernels())}
})

func onStandIn() bool { return must(cu.Device(0).Name()) == "stand-in" }

// onHardware reports whether to run tests that are too large for the stand-in driver, and for
// compute-sanitizer, which runs with -short.
func onHardware() bool { return !onStandIn() && !testing.Short() }

// forFloats runs a subtest for float32 and float64, each with its own seeded source.
func forFloats(t *testing.T, test func(t *testing.T, dt kernel.Dtype, r *rand.Rand)) {
	for _, dt := range floats {
		t.Run(dt.Name(), func(t *testing.T) { test(t, dt, rand.New(rand.NewPCG(1, 2))) })
	}
}

// numbers returns a host buffer of a float or index type.
func numbers(dt kernel.Dtype, values ...float64) kernel.Buffer {
	return must(array.FromFloats(array.Spec{Dtype: dt, Shape: []int{len(values)}}, values)).Buffer
}

func floatsOf(b kernel.Buffer) []float64 {
	return must(array.Array{Spec: array.Spec{Dtype: b.Dtype, Shape: []int{b.Len}}, Backend: cpu.Backend, Buffer: b}.Floats())
}

// generated returns a host buffer of a float or index type, with n results of next.
func generated(dt kernel.Dtype, n int, next func() float64) kernel.Buffer {
	values := make([]float64, n)
	for i := range values {
		values[i] = next()
	}
	return numbers(dt, values...)
}

// random returns a host buffer of normal floats, or of small numbers of any other plain type.
func random(r *rand.Rand, dt kernel.Dtype, n int) kernel.Buffer {
	if dtype.IsFloat(dt) {
		return generated(dt, n, r.NormFloat64)
	}
	b := blank(dt, n)
	for i := range n {
		switch e := reflect.NewAt(dt.Type, b.Slice(i, i+1).Host).Elem(); {
		case e.CanInt():
			e.SetInt(r.Int64N(19) - 9)
		case e.CanUint():
			e.SetUint(r.Uint64N(19))
		case e.CanComplex():
			e.SetComplex(complex(r.NormFloat64(), r.NormFloat64()))
		default:
			e.SetBool(r.IntN(2) == 1)
		}
	}
	return b
}

// randomIndices returns a host buffer of indices in [0, limit).
func randomIndices(r *rand.Rand, dt kernel.Dtype, n, limit int) kernel.Buffer {
	return generated(dt, n, func() float64 { return float64(r.IntN(limit)) })
}

// blank returns a host buffer for an output. All its bits are set, which is NaN in a float.
func blank(dt kernel.Dtype, n int) kernel.Buffer {
	b := must(cpu.Backend.Alloc(dt, n))
	copy(b.Bytes(), bytes.Repeat([]byte{0xff}, b.Size()))
	return b
}

// comparison is how closely two backends must agree. The zero value suits most kernels.
type comparison struct {
	// tolerance is relative to an element plus its buffer's root mean square. The default is
	// 2e-5 for float32 and complex64, and 1e-12 for float64 and complex128. Other types must be equal.
	tolerance   float64
	unspecified []kernel.Buffer // are not compared
	gpus        []*gpu          // two, in place of testGPUs
}

// matchesCPU runs a kernel, whose buffers are on the host, on the CPU and on copies on each
// test GPU. Afterwards every buffer must be the same on both, as must any IndexError, and
// the memory around each buffer must be untouched. The host buffers keep the CPU's results.
// Buffers may be the same, but must not overlap otherwise.
func matchesCPU[K kernel.Kernel](t *testing.T, k K) {
	t.Helper()
	matchesCPUWith(t, comparison{}, k, nil)
}

// matchesCPUWith is matchesCPU with more control. A non-nil run stands in for the GPU's own choice of implementation.
func matchesCPUWith[K kernel.Kernel](t *testing.T, c comparison, k K, run func(*queue, K)) {
	t.Helper()
	if c.gpus == nil {
		c.gpus = testGPUs()
	}
	var copies [][]guarded
	var errs []error
	for i, g := range c.gpus {
		var all []guarded
		moved := k
		replaceBuffers(reflect.ValueOf(&moved).Elem(), func(host kernel.Buffer) kernel.Buffer {
			at := slices.IndexFunc(all, func(b guarded) bool { return b.host == host })
			if at < 0 {
				at, all = len(all), append(all, guard(g, host, i == 1))
			}
			return all[at].whole.View(all[at].offset, host.Dtype, host.Len)
		})
		var err error
		if run == nil {
			err = kernel.Run(g.main.backend, moved)
		} else {
			err = within(g, func(q *queue) { run(q, moved) })
		}
		copies, errs = append(copies, all), append(errs, errors.Join(err, g.Sync()))
	}

	want := kernel.Run(cpu.Backend, k)
	var wantIndex *kernel.IndexError
	if want != nil && !errors.As(want, &wantIndex) {
		t.Fatalf("%s on the CPU: %v", describe(k), want)
	}
	for i, g := range c.gpus {
		var gotIndex *kernel.IndexError
		if errors.As(errs[i], &gotIndex); (want == nil) != (errs[i] == nil) || !reflect.DeepEqual(gotIndex, wantIndex) {
			t.Fatalf("%s on test GPU %d: got error %v, want %v", describe(k), i, errs[i], want)
		}
		for n, b := range copies[i] {
			got, err := b.fetch(g)
			if err == nil && want == nil && !slices.Contains(c.unspecified, b.host) {
				err = c.differences(got, b.host)
			}
			if err != nil {
				t.Fatalf("%s on test GPU %d: buffer %d: %v", describe(k), i, n, err)
			}
		}
	}
}

// within runs f as if it were the implementation of a kernel.
func within(g *gpu, f func(*queue)) error {
	return g.do(func() error {
		g.main.err, g.main.scratchUsed = nil, 0
		f(g.main)
		return g.main.err
	})
}

// replaceBuffers replaces each Buffer in an addressable value, copying the slices on the way.
func replaceBuffers(v reflect.Value, replace func(kernel.Buffer) kernel.Buffer) {
	v = reflect.NewAt(v.Type(), unsafe.Pointer(v.UnsafeAddr())).Elem()
	switch {
	case v.Type() == bufferType:
		if b := v.Interface().(kernel.Buffer); !b.IsZero() {
			v.Set(reflect.ValueOf(replace(b)))
		}
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			replaceBuffers(field, replace)
		}
	case v.Kind() == reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.Zero(v.Type()), v))
		fallthrough
	case v.Kind() == reflect.Array:
		for i := range v.Len() {
			replaceBuffers(v.Index(i), replace)
		}
	}
}

// describe prints a kernel's arguments, with only the type and length of each buffer.
func describe[K any](k K) string {
	replaceBuffers(reflect.ValueOf(&k).Elem(), func(b kernel.Buffer) kernel.Buffer { return kernel.Buffer{Dtype: b.Dtype, Len: b.Len} })
	return fmt.Sprintf("%T%+v", k, k)
}

// guarded is a copy of a host buffer inside a block whose other bits are all set.
type guarded struct {
	host, whole kernel.Buffer
	offset      int
}

// guard puts a buffer where it is well aligned, or else at the very end of its block, where it
// may not be and where the stand-in driver and compute-sanitizer catch reading past it.
func guard(g *gpu, host kernel.Buffer, atEnd bool) guarded {
	image := blank(tensor.Uint8, sizeClass(host.Size()+2*alignment))
	b := guarded{host, must(g.Alloc(tensor.Uint8, image.Len)), alignment}
	if atEnd {
		b.offset = image.Len - host.Size()
	}
	copy(image.Bytes()[b.offset:], host.Bytes())
	return must(b, g.Upload(b.whole, image))
}

// fetch downloads and frees the copy.
func (b guarded) fetch(g *gpu) (kernel.Buffer, error) {
	defer g.Free(b.whole)
	image := blank(tensor.Uint8, b.whole.Len)
	err := g.Download(image, b.whole)
	outside := slices.Concat(image.Bytes()[:b.offset], image.Bytes()[b.offset+b.host.Size():])
	if err == nil && bytes.Count(outside, []byte{0xff}) != len(outside) {
		err = errors.New("memory outside it was written")
	}
	return image.View(b.offset, b.host.Dtype, b.host.Len), err
}

func (c comparison) differences(got, want kernel.Buffer) error {
	if bytes.Equal(got.Bytes(), want.Bytes()) {
		return nil
	}
	dt, tolerance := tensor.Float64, 1e-12
	switch want.Dtype {
	case tensor.Float32, tensor.Complex64:
		dt, tolerance = tensor.Float32, 2e-5
	case tensor.Float64, tensor.Complex128:
	default:
		return fmt.Errorf("its bytes differ: they start with %.64x, and should with %.64x", got.Bytes(), want.Bytes())
	}
	if c.tolerance != 0 {
		tolerance = c.tolerance
	}
	n := want.Size() / int(dt.Size())
	gots, wants, squares := floatsOf(got.View(0, dt, n)), floatsOf(want.View(0, dt, n)), 0.0
	for _, w := range wants {
		if !math.IsNaN(w) && !math.IsInf(w, 0) {
			squares += w * w
		}
	}
	for i, w := range wants {
		near := !math.IsInf(w, 0) && math.Abs(gots[i]-w) <= tolerance*(math.Abs(w)+math.Sqrt(squares/float64(n)))
		if !near && gots[i] != w && (!math.IsNaN(w) || !math.IsNaN(gots[i])) {
			return fmt.Errorf("element %d is %v, want %v", i, gots[i], w)
		}
	}
	return nil
}
