package lines

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/kernel"
)

// below returns n whole numbers below limit. Sums of their products are exact in any order.
func below[T int | kernel.Float](r *rand.Rand, n, limit int) []T {
	x := make([]T, n)
	for i := range x {
		x[i] = T(r.IntN(limit))
	}
	return x
}

func checkProducts[T kernel.Float](t *testing.T) {
	r, routines := rand.New(rand.NewPCG(1, 2)), New[T]()
	lanes := routines.Lanes
	for n := 1; n <= 4*31; n++ {
		n, step := (n+3)/4, []int{0, 1, 2, lanes}[n%4]
		for spread, product := range []Product[T]{routines.Broadcast, routines.Lanewise} {
			rows, depth, addStep := below[int](r, n, 50), below[int](r, 1+r.IntN(9), 50), n%2*lanes
			for i := 1; i < n && step > 0; i++ { // evenly spaced, but for one gap in some
				if rows[i] = rows[i-1] + step; n%3 == 0 && i == n/2 {
					rows[i]++
				}
			}
			batch := Batch{Count: 1 + n%3, C: (n + 1) * lanes, A: 3, B: lanes, Add: 2 * lanes, Ahead: n % 5}
			a, b, add := below[T](r, 110+(n+1)*lanes, 9), below[T](r, (len(depth)+2)*lanes, 9), below[T](r, (n+4)*lanes, 9)
			got, want := make([]T, batch.Count*batch.C), make([]T, batch.Count*batch.C)
			for i := range want {
				nth, row, lane := i/batch.C, i%batch.C/lanes, i%lanes
				if row == n {
					continue
				}
				want[i] = add[nth*batch.Add+row*addStep+lane]
				for k, at := range depth {
					want[i] += a[nth*batch.A+rows[row]+at+spread*lane] * b[nth*batch.B+k*lanes+lane]
				}
			}
			product(got, a, b, add, addStep, rows, depth, batch)
			if !slices.Equal(got, want) {
				t.Fatalf("%d rows, lanewise %v: got %v, want %v", n, spread == 1, got, want)
			}
			if spread == 1 {
				continue
			}
			team := Team{Others: 1 + r.IntN(MaxTeam-1), C: len(want), B: len(b), Add: len(add)}
			for i := 1; i <= team.Others; i++ {
				b, add, want = append(b, below[T](r, team.B, 9)...), append(add, below[T](r, team.Add, 9)...), slices.Concat(want, make([]T, team.C))
				product(want[i*team.C:], a, b[i*team.B:], add[i*team.Add:], addStep, rows, depth, batch)
			}
			got, batch.Team = make([]T, len(want)), team
			if product(got, a, b, add, addStep, rows, depth, batch); !slices.Equal(got, want) {
				t.Fatalf("a team of %d with %d rows: got %v, want %v", 1+team.Others, n, got, want)
			}
		}
	}
}

func TestProductsOfAnyNumberOfRows(t *testing.T) {
	for path := range isa.Paths {
		t.Run(path+"/float32", checkProducts[float32])
		t.Run(path+"/float64", checkProducts[float64])
	}
}
