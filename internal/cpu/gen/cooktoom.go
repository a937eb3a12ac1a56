package main

import "math"

// matrix is a list of rows.
type matrix [][]float64

// filtering is one of Winograd's minimal filtering algorithms. It gets points-taps+1 outputs of a
// filter from one product a point, by evaluating polynomials there and interpolating.
type filtering struct{ points, taps int }

// filterings are those in use, in rising order of taps. Eight points round worse than six, and are
// kept to the filters for which six save little.
var filterings = []filtering{{1, 1}, {6, 2}, {4, 3}, {6, 3}, {8, 4}, {6, 5}, {8, 5}, {8, 7}}

// finitePoints are the points in order. The last of each algorithm is infinity. Pairs of opposite sign
// share most of their arithmetic.
var finitePoints = []float64{0, 1, -1, 2, -2, 0.5, -0.5}

// one returns the point at which all powers are 1.
func (s filtering) one() int { return min(1, s.points-1) }

// matrices returns Bᵀ, G and Aᵀ, for which Aᵀ·(G·w ⊙ Bᵀ·x) correlates x with w; then Gᵀ and A.
func (s filtering) matrices() []matrix {
	points := finitePoints[:s.points-1]
	filter, output := powers(points, s.taps), powers(points, s.points-s.taps+1)
	data := make(matrix, s.points)
	for i := range data {
		// The polynomial whose roots are all points but this one.
		data[i] = make([]float64, s.points)
		data[i][0] = 1
		for j, root := range points {
			if j == i {
				continue
			}
			timesLinear(data[i], root)
			if i < len(points) {
				for k := range filter[i] {
					filter[i][k] /= points[i] - root
				}
			}
		}
	}
	return []matrix{data, filter, output.transposed(), filter.transposed(), output}
}

// timesLinear multiplies a polynomial, constant term first, by x - root.
func timesLinear(p []float64, root float64) {
	lower := 0.0
	for k, c := range p {
		p[k], lower = lower-root*c, c
	}
}

// powers returns the matrix that evaluates a polynomial of n terms at the points and at infinity.
func powers(points []float64, n int) matrix {
	m := make(matrix, len(points)+1)
	for i := range m {
		m[i] = make([]float64, n)
	}
	for i, point := range points {
		for k := range n {
			m[i][k] = math.Pow(point, float64(k))
		}
	}
	m[len(points)][n-1] = 1
	return m
}

// transposed returns the transpose.
func (m matrix) transposed() matrix {
	t := make(matrix, len(m[0]))
	for _, row := range m {
		for c, x := range row {
			t[c] = append(t[c], x)
		}
	}
	return t
}
