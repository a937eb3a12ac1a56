package spatial

import (
	"slices"
	"unsafe"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

// planeMap takes X [planes, in...] to Y [planes, out...]. It serves one call of blend, spread or largest.
type planeMap[T kernel.Float] struct {
	planes, lanes int
	in, out       kernel.Spatial
	axes          [3]axis[T]
	runs          pool.Loan[int]
	weights       pool.Loan[T]
}

func newPlaneMap[T kernel.Float](planes int, in, out, step kernel.Spatial, run func(a, o int) (first, count int, weight, later T)) *planeMap[T] {
	entries := 2 * (out[0] + out[1] + out[2])
	m := &planeMap[T]{planes: planes, lanes: min(planes, lanesFor[T](planes, max(in.Volume(), out.Volume()))), in: in, out: out,
		runs: pool.Borrow[int](entries), weights: pool.Borrow[T](entries)}
	runs, weights := m.runs.Data, m.weights.Data
	for a, n := range out {
		m.axes[a] = axis[T]{runs[:2*n], weights[:2*n], in[a], step[a]}
		for o := range n {
			runs[2*o], runs[2*o+1], weights[2*o], weights[2*o+1] = run(a, o)
		}
		runs, weights = runs[2*n:], weights[2*n:]
	}
	return m
}

// lanesFor returns how many planes to interleave: a vector of them, and a wide one if such
// groups fit a core's cache and are enough to share out.
func lanesFor[T kernel.Float](planes, size int) int {
	const largestWide = 64 * 64
	if wide := 2 * isa.Lanes[T](); isa.Wide && size <= largestWide && planes >= 2*wide*pool.Workers() {
		return wide
	}
	return isa.Lanes[T]()
}

func (m *planeMap[T]) release() {
	m.runs.Return()
	m.weights.Return()
}

// pass is an axis with the lengths around it when its turn comes.
type pass[T kernel.Float] struct {
	*axis[T]
	outer, inner int
	apart        int // its stride in a plane of X
}

// schedule returns the passes for the axes in order, and the most elements that a group has between them.
func (m *planeMap[T]) schedule(order ...int) (passes []pass[T], room int) {
	size := m.in
	room = size.Volume() * m.lanes
	for _, a := range order {
		p := pass[T]{&m.axes[a], 1, m.lanes, 1}
		for other, n := range size {
			if other < a {
				p.outer *= n
			} else if other > a {
				p.inner, p.apart = p.inner*n, p.apart*m.in[other]
			}
		}
		size[a] = m.out[a]
		passes, room = append(passes, p), max(room, size.Volume()*m.lanes)
	}
	return passes, room
}

// linearPasses shrinks before it grows, and leaves out the axes that do nothing.
func (m *planeMap[T]) linearPasses() ([]pass[T], int) {
	var order []int
	for a := range m.axes {
		if m.out[a] < m.in[a] {
			order = append(order, a)
		}
	}
	for a := range m.axes {
		if m.out[a] >= m.in[a] && !m.axes[a].isIdentity() {
			order = append(order, a)
		}
	}
	return m.schedule(order...)
}

// eachGroup calls work with each range of up to m.lanes planes and two buffers of room elements.
func (m *planeMap[T]) eachGroup(room int, work func(g group, front, back []T)) error {
	defer m.release()
	room += -room & (2*isa.Lanes[T]() - 1)
	pool.For((m.planes+m.lanes-1)/m.lanes, grain/room, func(from, to int) {
		scratch := pool.Borrow[T](2 * room)
		defer scratch.Return()
		for first := from * m.lanes; first < to*m.lanes; first += m.lanes {
			g := group{first, min(m.lanes, m.planes-first), m.lanes}
			if g.planes < g.lanes { // stale bits in the spare lanes could be slow denormals
				clear(scratch.Data)
			}
			work(g, scratch.Data[:room], scratch.Data[room:])
		}
	})
	return nil
}

type group struct{ first, planes, lanes int }

// interleave sets lanes [size, g.lanes] from the group's planes.
func interleave[T kernel.Float](g group, lanes, planes []T, size kernel.Spatial) {
	vec.Transpose(lanes, g.lanes, planes[g.first*size.Volume():], size.Volume(), g.planes, size.Volume())
}

// separate undoes interleave.
func separate[T kernel.Float](g group, lanes, planes []T, size kernel.Spatial) {
	vec.Transpose(planes[g.first*size.Volume():], size.Volume(), lanes, g.lanes, size.Volume(), g.planes)
}

// blend sets y to the weighted sums of x.
func (m *planeMap[T]) blend(y, x []T) error {
	passes, room := m.linearPasses()
	return m.eachGroup(room, func(g group, front, back []T) {
		interleave(g, front, x, m.in)
		for _, p := range passes {
			p.blend(back, front, p.outer, p.inner)
			front, back = back, front
		}
		separate(g, front, y, m.out)
	})
}

// spread is the transpose of blend.
func (m *planeMap[T]) spread(dy, dx []T) error {
	passes, room := m.linearPasses()
	return m.eachGroup(room, func(g group, front, back []T) {
		interleave(g, front, dy, m.out)
		for _, p := range slices.Backward(passes) {
			p.spread(front, back, p.outer, p.inner)
			front, back = back, front
		}
		separate(g, front, dx, m.in)
	})
}

// largest sets y and the optional winners. Taking the last axis first makes the first of a tie win.
func (m *planeMap[T]) largest(y []T, winners []int32, x []T) error {
	order := slices.DeleteFunc([]int{2, 1, 0}, func(a int) bool { return a < 2 && m.in[a] == 1 && m.out[a] == 1 })
	passes, gap := m.schedule(order...)
	return m.eachGroup(2*gap, func(g group, front, back []T) {
		interleave(g, front, x, m.in)
		for i, p := range passes {
			if winners == nil && isa.Vector {
				peaksVector(back, front, p.runs, p.outer, p.length, p.inner, p.step)
			} else {
				p.largest(back, front, gap, p.apart, p.outer, p.inner, i > 0)
			}
			front, back = back, front
		}
		if separate(g, front, y, m.out); winners != nil {
			separate(g, packPlaces(front[gap:][:m.out.Volume()*m.lanes]), asFloats(winners), m.out)
		}
	})
}

// packPlaces moves the places of wider elements together, and returns them as 32-bit words.
func packPlaces[T kernel.Float](places []T) []float32 {
	packed := unsafe.Slice(place(&places[0]), len(places))
	if unsafe.Sizeof(places[0]) > unsafe.Sizeof(packed[0]) {
		for i := range places {
			packed[i] = *place(&places[i])
		}
	}
	return asFloats(packed)
}

// asFloats is for vec.Transpose, which moves bits unchanged.
func asFloats(words []int32) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(&words[0])), len(words))
}
