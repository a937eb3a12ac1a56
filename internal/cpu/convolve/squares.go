package convolve

import "github.com/nn/nn/internal/kernel"

// squares is how the 2x2 squares of a box are pooled between s.out and s.best.
type squares struct {
	frame   *frame // of the pooled dst
	corners []int  // the first element of each square in s.out
	down    int    // and the distance to the row below
}

// newSquares lays out s.best for a prepared method, whose boxes split no square.
func newSquares[T kernel.Float](m *common[T]) *squares {
	whole, f := m.frame, *m.frame
	f.shift = kernel.Spatial{0, 1, 1}
	for a, shift := range f.shift {
		f.whole[a] >>= shift
		f.size[a] >>= shift
	}
	f.at, f.imageGap = offsets(extent{1, 1, 1, f.size.Volume()}, extent{3: m.Lanes}), f.size.Volume()*m.Lanes
	q := &squares{frame: &f, down: whole.at[whole.size[2]]}
	for image := range whole.images {
		for _, p := range points(f.size) {
			q.corners = append(q.corners, image*whole.imageGap+whole.at[index(whole.size, kernel.Spatial{p[0], 2 * p[1], 2 * p[2]})])
		}
	}
	m.needs.pooled = len(q.corners) * m.Lanes
	return q
}

// trimToSquares drops an odd last row and column of the output, which pooling would.
func trimToSquares(w *kernel.Window) {
	w.Out[1] &^= 1
	w.Out[2] &^= 1
}
