//go:build gpu

package cuda

import (
	"math/rand/v2"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/testkit/geometrytest"
)

func TestBand(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, dt := range plainTypes {
		for _, band := range [][2]int{{-7, 0}, {2, 50}, {-3, -1}} {
			matchesCPU(t, kernel.Band{Dst: blank(dt, 1050), Src: random(r, dt, 1050), Rows: 7, Columns: 50, Low: band[0], High: band[1]})
		}
	}
}

func TestRavel(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, dt := range indexTypes {
		for _, limit := range []int{4, 6} { // the second is out of range
			matchesCPU(t, kernel.Ravel{Dst: blank(tensor.Int64, 300), Index: randomIndices(r, dt, 900, limit), Shape: []int{7, 4, 5}})
		}
	}
}

func TestProduct(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for _, shape := range [][3]int{{3, 7, 1}, {2, 65, 30}, {2, 5000, 1}} {
			x := generated(dt, shape[0]*shape[1]*shape[2], func() float64 { return 1 + r.NormFloat64()/100 })
			matchesCPU(t, kernel.Product{Dst: blank(dt, x.Len/shape[1]), X: x, Outer: shape[0], Len: shape[1], Inner: shape[2]})
		}
	})
}

func TestRowSquares(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for _, shape := range [][2]int{{3, 7}, {19, 100}, {2, 5000}} {
			matchesCPU(t, kernel.RowSquares{Dst: blank(dt, shape[0]), X: random(r, dt, shape[0]*shape[1]), Len: shape[1]})
		}
	})
}

func TestGridSample(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for range 30 {
			g := geometrytest.Grid(r)
			x, y := random(r, dt, g.Batch*g.Channels*g.Plane()), random(r, dt, g.Batch*g.Channels*g.Points)
			grid := generated(dt, g.Batch*g.Points*g.Rank, func() float64 { return float64(r.IntN(512)-256) / 64 }) // exact
			matchesCPU(t, kernel.GridSample{GridGeometry: g, Y: blank(dt, y.Len), X: x, Grid: grid})
			matchesCPU(t, kernel.GridSampleGrad{GridGeometry: g, DX: blank(dt, x.Len), DY: y, Grid: grid})
		}
	})
}
