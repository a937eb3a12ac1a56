//go:build gpu

package cuda

import (
	"math/rand/v2"
	"testing"

	"github.com/nn/nn/internal/kernel"
)

// randomProducts calls test with each pair of transposes, and with and without an epilogue.
// With -short, which is for racecheck, a long inner axis gets only one pair.
func randomProducts(r *rand.Rand, dt kernel.Dtype, batch, m, n, k int, test func(kernel.MatMul)) {
	variants := []int{0, 1, 2, 3}
	if testing.Short() && k > minSpan {
		variants = []int{r.IntN(4)}
	}
	for _, variant := range variants {
		p := kernel.MatMul{
			C: blank(dt, batch*m*n), A: random(r, dt, batch*m*k), B: random(r, dt, batch*k*n),
			Batch: batch, M: m, N: n, K: k, TransA: variant&1 != 0, TransB: variant&2 != 0,
		}
		if r.IntN(2) == 0 {
			p.Bias, p.Fn = random(r, dt, n), kernel.Activation(r.IntN(2))
		}
		test(p)
	}
}

func TestMatMul(t *testing.T) {
	shapes := [][4]int{{1, 1, 1, 1}, {1, 1, 300, 70}, {1, 300, 1, 70}, {1, 50, 60, 1}, {70, 5, 6, 7}, {1, 128, 10, 128}, {1, 9, 7, 5000}}
	if onHardware() {
		shapes = append(shapes, [][4]int{{1, 1000, 1100, 900}, {3, 400, 300, 500}, {1, 64, 64, 40000}, {1, 1, 9000, 9000}}...)
	}
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		for _, s := range shapes {
			randomProducts(r, dt, s[0], s[1], s[2], s[3], func(k kernel.MatMul) { matchesCPU(t, k) })
		}
		for _, fn := range activations {
			matchesCPU(t, kernel.MatMul{C: blank(dt, 15), A: random(r, dt, 12), B: random(r, dt, 20), Batch: 1, M: 3, N: 5, K: 4, Fn: fn})
		}
	})
}

// TestEveryWayToMultiply does not leave the choice to the shape, and also adds to the output.
func TestEveryWayToMultiply(t *testing.T) {
	forFloats(t, func(t *testing.T, dt kernel.Dtype, r *rand.Rand) {
		ways := []func(*queue, *product){func(q *queue, p *product) {
			if !q.multiplyWithCuBLAS(p) {
				q.multiply(*p)
			}
		}}
		for _, tile := range tilesFor(dt) {
			ways = append(ways, func(q *queue, p *product) { q.multiplyTiled(p, tile) })
		}
		shapes := [][4]int{{2, 130, 67, 141}, {1, 1, 5, 3}, {2, 5, 1, 3}, {2, 5, 3, 1}, {1, 3, 18, 2*minSpan + 5}}
		if testing.Short() { // racecheck pays for each access to shared memory
			shapes[0] = [4]int{1, 130, 20, 70}
		}
		for _, way := range ways {
			for _, s := range shapes {
				randomProducts(r, dt, s[0], s[1], s[2], s[3], func(k kernel.MatMul) {
					matchesCPUWith(t, comparison{}, k, func(q *queue, k kernel.MatMul) { way(q, new(productOf(k))) })
				})
			}
			randomProducts(r, dt, 1, 20, 21, 2*minSpan+5, func(k kernel.MatMul) {
				matchesCPUWith(t, comparison{}, k, func(q *queue, k kernel.MatMul) {
					first, second := productOf(k), productOf(k)
					first.k, first.bias, first.fn = 3, kernel.Buffer{}, kernel.Identity
					second.k, second.accumulate = k.K-3, true
					second.a.data, second.b.data = k.A.Slice(3*second.a.column, k.A.Len), k.B.Slice(3*second.b.row, k.B.Len)
					way(q, &first)
					way(q, &second)
				})
			})
		}
	})
}
