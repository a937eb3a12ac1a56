package ops

import (
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// headView is an operand of attention, [batch, steps, heads, depth], as factor times some elements of base.
type headView struct {
	base           *Node
	shape, strides [4]int
	offset         int
	factor         float64
}

// viewOf sees x [batch, heads, steps, depth], which may lack the heads and have its last two axes swapped.
func viewOf(x *Node, transposed bool) headView {
	shape := graph.SpecOf(x).Shape
	if len(shape) == 3 {
		shape = slices.Insert(shape, 1, 1)
	}
	order, strides := [4]int{0, 2, 1, 3}, array.Strides(shape)
	if transposed {
		order = [4]int{0, 3, 1, 2}
	}
	v := headView{base: x, factor: 1}
	for i, axis := range order {
		v.shape[i], v.strides[i] = shape[axis], strides[axis]
	}
	return v
}

// headViews follows the query, the transposed key and the value back through the steps that only move or scale
// them, as far as nothing else reads those.
func headViews(readers map[*Node]int, q, k, v *Node) (views [3]headView) {
	paths := [3][]headView{{viewOf(q, false)}, {viewOf(k, true)}, {viewOf(v, false)}}
	edges, bypassed := map[*Node]int{}, map[*Node]bool{}
	for i := range paths {
		edges[paths[i][0].base]++
	}
	for moved := true; moved; { // a shared step is passed once all its readers have been
		moved = false
		for i, path := range paths {
			last := path[len(path)-1]
			earlier, ok := last.earlier(i < 2)
			if !ok || readers[last.base] != edges[last.base] {
				continue
			}
			if !bypassed[last.base] {
				bypassed[last.base] = true
				edges[earlier.base]++
			}
			paths[i], moved = append(path, earlier), true
		}
	}
	for i, path := range paths {
		views[i] = path[len(path)-1]
	}
	return views
}

// earlier returns the same view of what the base is computed from, if there is one.
func (v headView) earlier(mayScale bool) (_ headView, ok bool) {
	_, s := graph.MadeBy[graph.Op](v.base)
	if s == nil {
		return v, false
	}
	switch op := s.Op.(type) {
	case graph.ReshapeOp:
		v.base = s.In[0]
		return v, true
	case BroadcastOp:
		v.base = s.In[0]
		return v, graph.SpecOf(v.base).Len() == s.Specs[0].Len()
	case PermuteOp:
		from, strides := array.Strides(s.In[0].Shape()), make([]int, len(op.Axes))
		for i, axis := range op.Axes {
			strides[i] = from[axis]
		}
		return v.through(s.In[0], strides, 0)
	case SliceOp:
		strides := array.Strides(s.In[0].Shape())
		return v.through(s.In[0], strides, op.From*strides[op.Axis])
	case BinaryOp:
		for i, n := range s.In {
			by, isNumber := numberIn(n)
			if op.Fn == kernel.Div && i == 1 {
				by = 1 / by
			} else if op.Fn != kernel.Mul {
				continue
			}
			// The bounds keep the product of all factors positive and finite.
			if by *= v.factor; mayScale && isNumber && 1e-12 < by && by < 1e12 && graph.SpecOf(s.In[1-i]).Len() == s.Specs[0].Len() {
				v.base, v.factor = s.In[1-i], by
				return v, true
			}
		}
	}
	return v, false
}

// through moves the view to source, of which the base is the elements at the given strides from an offset.
// That works if each axis of the view stays within one of the base.
func (v headView) through(source *Node, strides []int, offset int) (_ headView, ok bool) {
	moved := headView{base: source, shape: v.shape, offset: offset, factor: v.factor}
	shape := graph.SpecOf(v.base).Shape
	for axis, step := range array.Strides(shape) {
		reach := v.offset / step % shape[axis]
		moved.offset += reach * strides[axis]
		for i, stride := range v.strides {
			if v.shape[i] == 1 || stride < step || stride >= step*shape[axis] {
				continue
			}
			if stride%step != 0 {
				return v, false
			}
			moved.strides[i], reach = stride/step*strides[axis], reach+(v.shape[i]-1)*(stride/step)
		}
		if reach >= shape[axis] {
			return v, false
		}
	}
	return moved, true
}

// isColumns reports whether the view is the columns from first on, of a base with rows of the given width.
func (v headView) isColumns(first, width int) bool {
	for i, want := range [4]int{v.shape[1] * width, width, v.shape[3], 1} {
		if v.shape[i] > 1 && v.strides[i] != want {
			return false
		}
	}
	return v.offset == first && graph.SpecOf(v.base).Len() == v.shape[0]*v.shape[1]*width
}

func (v headView) width() int { return v.shape[2] * v.shape[3] }

// arePacked reports whether the three lie side by side in the rows of one array.
func arePacked(q, k, v headView) bool {
	row := q.width() + k.width() + v.width()
	return q.base == k.base && k.base == v.base &&
		q.isColumns(0, row) && k.isColumns(q.width(), row) && v.isColumns(q.width()+k.width(), row)
}

// sideBySide returns the view as [batch, steps, heads·depth], without its factor.
func (v headView) sideBySide() *Node {
	x := v.base
	if !v.isColumns(0, v.width()) {
		x = graph.Apply(newStridedOp(v.shape[:], v.strides[:], v.offset), x)
	}
	return Reshape(x, v.shape[0], v.shape[1], v.width())
}
