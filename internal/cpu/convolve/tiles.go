package convolve

import (
	"github.com/nn/nn/internal/cpu/lines"
	"github.com/nn/nn/internal/kernel"
)

// grid is the layout of rows of tiles, each a small matrix of lines.
type grid struct{ row, column, tileRow, tile int }

// stage multiplies each tile of a grid by one matrix from the left and another from the right.
type stage[T kernel.Float] struct {
	down, across *lines.Transform[T]
	dst, src     grid
	lanes        int
	// advance is the number of columns from one tile of src to the next, if they touch or
	// overlap, and else 0. Shared columns are transformed once.
	advance int
}

// stripTiles is how many tiles are between their two transforms at once: few enough to stay
// in the level-1 cache.
const stripTiles = 8

// stripLines is the most memory that they take.
const stripLines = stripTiles * lines.MaxPoints * lines.MaxPoints

func newStage[T kernel.Float](down, across *lines.Transform[T], dst, src grid, lanes int) stage[T] {
	st := stage[T]{down: down, across: across, dst: dst, src: src, lanes: lanes}
	if src.tile%src.column == 0 && src.tile/src.column <= across.In {
		st.advance = src.tile / src.column
	}
	return st
}

func (st *stage[T]) run(dst, src, strip []T, tileRows, tiles int) {
	rows := 1
	if tiles < stripTiles {
		rows = stripTiles / tiles
	}
	for r := 0; r < tileRows; r += rows {
		for t := 0; t < tiles; t += stripTiles {
			st.runStrip(dst[r*st.dst.tileRow+t*st.dst.tile:], src[r*st.src.tileRow+t*st.src.tile:], strip,
				min(rows, tileRows-r), min(stripTiles, tiles-t))
		}
	}
}

func (st *stage[T]) runStrip(dst, src, strip []T, tileRows, tiles int) {
	advance, runs, columns := st.across.In, tiles, st.across.In
	if st.advance > 0 {
		advance, runs, columns = st.advance, 1, (tiles-1)*st.advance+st.across.In
	}
	tile, tileRow := advance*st.lanes, runs*columns*st.lanes
	st.down.Run(strip, src, tileRows*tileRow, st.src.row,
		lines.Loop{Count: tileRows, Dst: tileRow, Src: st.src.tileRow},
		lines.Loop{Count: runs, Dst: tile, Src: st.src.tile},
		lines.Loop{Count: columns, Dst: st.lanes, Src: st.src.column})
	st.across.Run(dst, strip, st.dst.column, st.lanes,
		lines.Loop{Count: st.down.Out, Dst: st.dst.row, Src: tileRows * tileRow},
		lines.Loop{Count: tileRows, Dst: st.dst.tileRow, Src: tileRow},
		lines.Loop{Count: tiles, Dst: st.dst.tile, Src: tile})
}

// stageCycles is the cost of one tile.
func stageCycles[T kernel.Float](down, across *lines.Transform[T]) int {
	return across.In*(down.In+down.Out)*5/4 + down.Out*(across.In+across.Out)*3/2
}
