package gemm

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/kernel"
)

// randomMatrix holds small integers, so sums are exact in any order, and NaN wherever
// the matrix is not, so a stray read shows.
func randomMatrix[T Float](r *rand.Rand, rows, cols int, layout Layout) Matrix[T] {
	m := Matrix[T]{Layout: layout, Stride: []int{cols, rows, rows * PanelWidth[T]()}[layout] + r.IntN(2)*r.IntN(40)}
	m.Data = slices.Repeat([]T{T(math.NaN())}, m.offset(max(rows-1, 0), max(cols-1, 0))+1)
	for i := range rows {
		for j := range cols {
			m.Data[m.offset(i, j)] = T(r.IntN(7) - 3)
		}
	}
	return m
}

func randomProduct[T Float](r *rand.Rand, m, n, k int) Product[T] {
	c := randomMatrix[T](r, m, n, RowMajor)
	p := Product[T]{
		M: m, N: n, K: k, A: randomMatrix[T](r, m, k, Layout(r.IntN(2))), B: randomMatrix[T](r, k, n, Layout(r.IntN(3))),
		C: append(c.Data, slices.Repeat([]T{7}, 40)...), CStride: c.Stride, Accumulate: r.IntN(2) == 0,
		Fn: kernel.Activation(r.IntN(2) * r.IntN(4)),
	}
	for i, v := range p.C {
		if math.IsNaN(float64(v)) {
			p.C[i] = 7
		} else if !p.Accumulate && i < len(c.Data) {
			p.C[i] = T(math.NaN())
		}
	}
	if r.IntN(2) == 0 {
		p.Bias = randomMatrix[T](r, 1, n, RowMajor).Data
	}
	if r.IntN(3) == 0 {
		p.RowBias = randomMatrix[T](r, 1, m, RowMajor).Data
	}
	if r.IntN(8) == 0 && m*k > 0 {
		p.A.Data[p.A.offset(r.IntN(m), r.IntN(k))] = T(math.NaN())
	}
	return p
}

func reference[T Float](p Product[T]) []T {
	c := slices.Clone(p.C)
	column := make([]T, p.K)
	for j := range p.N {
		for k := range column {
			column[k] = p.B.Data[p.B.offset(k, j)]
		}
		for i := range p.M {
			var sum T
			for k, b := range column {
				sum += p.A.Data[p.A.offset(i, k)] * b
			}
			if p.Accumulate {
				sum += c[i*p.CStride+j]
			}
			if p.Bias != nil {
				sum += p.Bias[j]
			}
			if p.RowBias != nil {
				sum += p.RowBias[i]
			}
			x := float64(sum)
			c[i*p.CStride+j] = T([]float64{x, max(x, 0), math.Tanh(x), 1 / (1 + math.Exp(-x))}[p.Fn])
		}
	}
	return c
}

func checkProducts[T Float](t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	r := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct{ runs, m, n, k int }{
		{1500, 9, 80, 20}, {200, 40, 40, 40}, {100, 6, 300, 400}, {60, 200, 3, 300}, {20, 14, 20, 6000}, {8, 60, 1200, 400},
	} {
		for run := range c.runs {
			if testing.Short() && run >= c.runs/25 {
				break
			}
			p := randomProduct[T](r, r.IntN(c.m), r.IntN(c.n), r.IntN(c.k))
			want, how := reference(p), r.IntN(4)
			if c.runs <= 100 {
				runtime.GOMAXPROCS([]int{2, 3, 8}[run%3])
			}
			if how == 0 && p.N*p.K > 0 {
				p.B = Pack(make([]T, PackedLen[T](p.K, p.N)), p.B, p.K, p.N)
			}
			if how == 1 {
				p.RunSerial()
			} else {
				p.Run()
			}
			wantResult(t, p, want)
		}
	}
}

func wantResult[T Float](t *testing.T, p Product[T], want []T) {
	for i := range want {
		got, want := float64(p.C[i]), float64(want[i])
		if math.IsNaN(got) != math.IsNaN(want) || math.Abs(got-want) > 1e-6 {
			t.Fatalf("%dx%dx%d, layouts %d and %d, %v: C[%d] = %v, want %v", p.M, p.N, p.K, p.A.Layout, p.B.Layout, p.Fn, i, got, want)
		}
	}
}

// checkTiles reaches each shape of tile, whole and masked, alone and after the widest.
func checkTiles[T Float](t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for rows := 1; rows <= stripRows; rows++ {
		for n := 2; n <= (2*widePanels+1)*PanelWidth[T](); n++ {
			p := randomProduct[T](r, rows, n, 5+r.IntN(2))
			want := reference(p)
			p.RunSerial()
			wantResult(t, p, want)
		}
	}
}

func TestEveryTile(t *testing.T) {
	for path := range isa.Paths {
		t.Run(path+"/float32", checkTiles[float32])
		t.Run(path+"/float64", checkTiles[float64])
	}
}

func TestProductsMatchReference(t *testing.T) {
	for path := range isa.Paths {
		t.Run(path+"/float32", checkProducts[float32])
		t.Run(path+"/float64", checkProducts[float64])
	}
}

func TestShortOperandPanics(t *testing.T) {
	for i := range 3 {
		t.Run(fmt.Sprint("operand ", i), func(t *testing.T) {
			data := [3][]float32{make([]float32, 400), make([]float32, 400), make([]float32, 400)}
			data[i] = data[i][:399]
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			Product[float32]{M: 20, N: 20, K: 20, A: Rows(data[0], 20), B: Rows(data[1], 20), C: data[2], CStride: 20}.Run()
		})
	}
}

func TestSerialProductDoesNotAllocate(t *testing.T) {
	p := dense[float32](60, 200, 100, Transposed, Transposed)
	if n := testing.AllocsPerRun(5, p.RunSerial); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestALeftOperandThatIsTurnedOnce(t *testing.T) {
	const m, n, k = 29, 1500, 300
	r := rand.New(rand.NewPCG(1, 2))
	p := Product[float64]{M: m, N: n, K: k, C: make([]float64, m*n), CStride: n,
		A: randomMatrix[float64](r, m, k, Transposed), B: randomMatrix[float64](r, k, n, RowMajor)}
	if !p.turnsAOften() {
		t.Fatal("the product is too small for this test")
	}
	want := reference(p)
	if p.Run(); !slices.Equal(p.C, want) {
		t.Error("the product differs from the reference")
	}
}

func checkThinProducts[T Float](t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, size := range [][3]int{{4, 70, 1101}, {5, 256, 513}, {8, 531, 130}, {13, 15, 4400}, {mostThinRows, 300, 223}} {
		p := randomProduct[T](r, size[0], size[1], size[2])
		p.A, p.B, p.Cold = randomMatrix[T](r, p.M, p.K, RowMajor), randomMatrix[T](r, p.K, p.N, Panels), true
		if p.isThin() != isa.Vector {
			t.Fatalf("%v does not suit this test", size)
		}
		want := reference(p)
		p.RunSerial()
		wantResult(t, p, want)
	}
}

func TestThinProducts(t *testing.T) {
	for path := range isa.Paths {
		t.Run(path+"/float32", checkThinProducts[float32])
		t.Run(path+"/float64", checkThinProducts[float64])
	}
}
