// Package lines is the inner loops of convolution. They work on lines: the elements that fill a
// cache line, one lane for each of several channels. Offsets and steps count elements.
//
// The assembly routines check no bounds. The portable ones do, so tests run both.
package lines

import (
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/kernel"
)

// Bytes is the size of a line.
const Bytes = 64

// Product sets line i of c to line i·addStep/Lanes of add, plus the sum over k of
// a[rows[i] + depth[k]] times line k of b. Neither list is empty. add may be c.
type Product[T kernel.Float] func(c, a, b, add []T, addStep int, rows, depth []int, batch Batch)

// Batch repeats a Product Count times, which is at least one, advancing in each of its arrays.
// For each term of each row, it brings Ahead more bytes into the cache, from b[Next] on.
type Batch = struct {
	Count, C, A, B, Add, Ahead, Next int
	Team                             Team
}

// Team adds Others to a Broadcast, which have the same a. Each has its other arrays so much further on than the one before.
type Team = struct{ Others, C, B, Add int }

// MaxTeam is the most products in a Team.
const MaxTeam = 4

// Stencil works on blocks in two nested loops. A block is BlockRows vectors, cRow apart in c, and
// its taps come in columns of some height. For column k and i below that, vector r of the block
// meets the vector at a[tops[k] + (r+i)·aRow], with weight k·height + i.
// Meanwhile it brings as much memory as the blocks hold into the cache, from ahead and ahead2 on.
type Stencil[T kernel.Float] func(c, a []T, cRow, aRow int, weights, bias []T, tops []int, outer, inner Loop, ahead, ahead2 *T)

const (
	Vectors   = Bytes / isa.VectorBytes // in a line
	BlockRows = 8
	MaxHeight = 7
)

// Mover copies, one way or the other, between planes[l·step + i] and lines[at[i] + l], for l below lanes.
type Mover[T kernel.Float] func(lines, planes []T, step, lanes int, at []int)

// Loop repeats something Count times, which is at least one, advancing in two arrays.
type Loop = struct{ Count, Dst, Src int }

// Routines is the routines for one element type and processor.
type Routines[T kernel.Float] struct {
	Lanes int
	// Wide reports whether a vector is a line. A Team is then faster than its products one by one, which load an operand for each multiplication.
	Wide bool

	// Broadcast takes one element of a for all lanes, and Lanewise the line that starts there.
	Broadcast, Lanewise Product[T]
	// Both are indexed by height less one. Stencil adds the weighted sums to bias[0], if any, or else to c.
	// StencilGrad adds the products of c and a to weights, which has a vector for each.
	Stencil, StencilGrad [MaxHeight]Stencil[T]

	// Gather fills lines, and may leave anything in their other lanes. Scatter fills planes.
	Gather, Scatter Mover[T]
	// CopyRows copies n elements in two nested loops.
	CopyRows func(dst, src []T, n int, outer, inner Loop)
	// Sum adds all of src to the line dst, and AddSquares the squares.
	Sum, AddSquares func(dst, src []T)
	// Above sets a mask for each line of src. Of the bits in keep, bit l is set if lane l is NaN or larger in
	// magnitude than scale·limits[l]. It returns how many of the masks equal counted.
	Above func(masks []uint16, src, limits []T, scale T, keep, counted int) int

	// MaxOfSquares sets line i of best to the largest of the lines of src at at[i], one line on, and
	// down from those two. Line i of choice says which, from 0 to 3. NaN is largest, and the first
	// wins a tie. FillSquares puts each element of best back in that place, and zeros in the others.
	MaxOfSquares, FillSquares func(best, choice, src []T, down int, at []int)

	// Schemes are in rising order of taps. The first is the identity.
	Schemes []Scheme[T]
}

// New returns the routines for the present isa.Vector.
func New[T kernel.Float]() *Routines[T] {
	r := &Routines[T]{
		Lanes:        lanesOf[T](),
		Wide:         isa.Wide,
		Broadcast:    choose(broadcastAny[T], oneByOne(batched(broadcast[T]))),
		Lanewise:     choose(lanewiseVector[T], batched(lanewise[T])),
		Gather:       choose(gatherAny[T], gather[T]),
		Scatter:      choose(scatterAny[T], scatter[T]),
		CopyRows:     choose(copyRowsVector[T], copyRows[T]),
		Sum:          choose(sumVector[T], sum[T]),
		AddSquares:   choose(addSquaresVector[T], addSquares[T]),
		Above:        choose(aboveVector[T], above[T]),
		MaxOfSquares: choose(maxOfSquaresVector[T], maxOfSquares[T]),
		FillSquares:  choose(fillSquaresVector[T], fillSquares[T]),
		Schemes:      schemes[T](),
	}
	r.Stencil = [...]Stencil[T]{stencil1Vector[T], stencil2Vector[T], stencil3Vector[T], stencil4Vector[T], stencil5Vector[T], stencil6Vector[T], stencil7Vector[T]}
	r.StencilGrad = [...]Stencil[T]{stencilGrad1Vector[T], stencilGrad2Vector[T], stencilGrad3Vector[T], stencilGrad4Vector[T],
		stencilGrad5Vector[T], stencilGrad6Vector[T], stencilGrad7Vector[T]}
	for i := range MaxHeight {
		r.Stencil[i], r.StencilGrad[i] = choose(r.Stencil[i], stencil[T](i+1)), choose(r.StencilGrad[i], stencilGrad[T](i+1))
	}
	return r
}

func choose[F any](vector, portable F) F {
	if isa.Vector {
		return vector
	}
	return portable
}

func lanesOf[T kernel.Float]() int { return isa.Lanes[T]() * Vectors }

func broadcastAny[T kernel.Float](c, a, b, add []T, addStep int, rows, depth []int, batch Batch) {
	if isa.Wide || batch.Team.Others == 0 {
		broadcastVector(c, a, b, add, addStep, rows, depth, batch)
		return
	}
	oneByOne(broadcastVector[T])(c, a, b, add, addStep, rows, depth, batch)
}

// nextStretch returns how many of the lines that are left to transpose at once. The vector routines
// pass over them for each few lanes, so they must stay in the level-1 cache.
func nextStretch(left int) int {
	const stretch = 128
	if left < 2*stretch {
		return left
	}
	return stretch
}

func gatherAny[T kernel.Float](lines, planes []T, step, lanes int, at []int) {
	switch {
	case len(at) >= isa.Lanes[T]()/2:
		for len(at) > 0 {
			n := nextStretch(len(at))
			gatherVector(lines, planes, step, lanes, at[:n])
			planes, at = planes[n:], at[n:]
		}
	case len(at) == 1 && step == 1:
		copy(lines[at[0]:], planes[:lanes])
	default:
		gather(lines, planes, step, lanes, at)
	}
}

func scatterAny[T kernel.Float](lines, planes []T, step, lanes int, at []int) {
	if len(at) < isa.Lanes[T]() {
		scatter(lines, planes, step, lanes, at)
		return
	}
	for len(at) > 0 {
		n := nextStretch(len(at))
		scatterVector(lines, planes, step, lanes, at[:n])
		planes, at = planes[n:], at[n:]
	}
}
