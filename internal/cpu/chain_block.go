package cpu

import (
	"unsafe"

	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

// chainBlock is a block in progress.
type chainBlock[T kernel.Float] struct {
	*chainWork[T]
	task, index                int
	isFirst                    bool // of its task
	row, column, rows, columns int

	room   []T
	values [kernel.MaxInstructions]vec.Stream
}

// place says that a value starts at data[0], and how far apart its rows are.
func (b *chainBlock[T]) place(at int, data []T, stride int) {
	b.values[at] = vec.Stream{First: unsafe.Pointer(&data[0]), Stride: stride * int(unsafe.Sizeof(data[0]))}
}

// first returns n elements of a value.
func (b *chainBlock[T]) first(at, n int) []T { return unsafe.Slice((*T)(b.values[at].First), n) }

// operand returns a value as [rows, width].
func (b *chainBlock[T]) operand(at, width int) vec.Operand[T] {
	stride := b.values[at].Stride / int(unsafe.Sizeof(T(0)))
	if b.isRepeated(at) {
		return vec.Operand[T]{Data: b.first(at, (b.rows-1)*stride+1), Stride: stride}
	}
	return vec.Operand[T]{Data: b.first(at, (b.rows-1)*stride+width), Stride: stride, Step: 1}
}

func (b *chainBlock[T]) placeFixed() {
	for at := range b.Code {
		switch in := &b.Code[at]; {
		case in.Action == kernel.DoNumber:
			b.place(at, b.numbers[at:], 0)
		case in.PerRow:
			b.place(at, b.room[b.homes[at]:], 1)
		default:
			b.place(at, b.room[b.homes[at]:], b.length)
		}
	}
}

func (b *chainBlock[T]) run() {
	start, n := b.row*b.Width+b.column, b.rows*b.columns
	for _, at := range b.moving {
		switch in := &b.Code[at]; {
		case in.Action == kernel.DoLoad:
			b.load(at, in)
		case in.PerRow:
			b.place(at, kernel.Elems[T](b.out[in.Buffer])[b.row:], 1)
		default:
			b.place(at, kernel.Elems[T](b.out[in.Buffer])[start:], b.Width)
		}
	}
	sum := 0
	for i := range b.stages {
		switch s := &b.stages[i]; {
		case s.flat:
			vec.Run[T](s.moves, b.values[:], 1, n)
		case s.moves != nil:
			vec.Run[T](s.moves, b.values[:], b.rows, b.columns)
		case b.Code[s.at].Action > kernel.DoSumRow:
			b.addTo(b.partials[sum*b.terms:], &b.Code[s.at])
			sum++
		default:
			b.compute(s.at)
		}
	}
}

// load finds the block in an input. It gathers the rows only if they are not evenly spaced there.
func (b *chainBlock[T]) load(at int, in *kernel.Instruction) {
	s, data, length := in.Spread, kernel.Elems[T](b.in[in.Buffer]), 1
	if s.Wide {
		length, data = b.Width, data[b.column:]
	}
	if s.Count == 1 {
		b.place(at, data, 0)
		return
	}
	switch first := b.row / s.Every % s.Count; {
	case s.Every == 1 && first+b.rows <= s.Count:
		b.place(at, data[first*length:], length)
	case b.row%s.Every+b.rows <= s.Every:
		b.place(at, data[first*length:], 0)
	default:
		gathered := b.room[b.homes[at]:]
		for r := range b.rows {
			copy(gathered[r*length:][:length], data[(b.row+r)/s.Every%s.Count*length:])
		}
		b.place(at, gathered, length)
	}
}

func (b *chainBlock[T]) compute(at int) {
	in, width := &b.Code[at], b.columns
	if in.PerRow {
		width = 1
	}
	n, x, y := b.rows*width, in.Operands[0], in.Operands[len(in.Operands)-1]
	switch dst := b.first(at, n); in.Action {
	case kernel.DoCopy:
		repeat(dst, width, b.operand(x, width))
	case kernel.DoBinary:
		u, v, rows := b.operand(x, width), b.operand(y, width), b.rows
		if in.PerRow {
			u.Step, v.Step = min(u.Stride, 1), min(v.Stride, 1)
		}
		if in.PerRow || b.isFlat(x) && b.isFlat(y) {
			rows, width = 1, n
		}
		vec.BinaryRows(in.Operator, dst, rows, width, u, v)
	case kernel.DoMap:
		vec.Map(in.Formula, dst, b.first(x, n))
	case kernel.DoMapGrad:
		vec.MapGrad(in.Formula, dst, b.first(x, n), b.first(y, n))
	case kernel.DoCompare:
		vec.Compare(in.Relation, dst, b.first(x, n), b.first(y, n))
	case kernel.DoWhere:
		vec.Where(dst, b.first(x, n), b.first(in.Operands[1], n), b.first(y, n))
	case kernel.DoSumRow:
		terms := b.first(x, b.rows*b.columns)
		for r := range dst {
			dst[r] = vec.Sum(terms[r*b.columns:][:b.columns]) / T(in.P)
		}
	}
}

// repeat sets the rows of dst to those of x.
func repeat[T kernel.Float](dst []T, width int, x vec.Operand[T]) {
	switch rows := len(dst) / width; {
	case x.Step == 1:
		vec.CopyRows(dst, width, x.Data, x.Stride, rows, width)
	case x.Stride == 0:
		vec.Fill(dst, x.Data[0])
	default:
		for r := range rows {
			vec.Fill(dst[r*width:][:width], x.Data[r*x.Stride])
		}
	}
}

// addTo adds the block to the partial results of a closing sum.
func (b *chainBlock[T]) addTo(partials []T, in *kernel.Instruction) {
	x := b.first(in.Operands[0], b.rows*b.columns)
	if in.Action == kernel.DoSumRuns {
		partials[b.index] = vec.Sum(x)
		return
	}
	sums := partials[b.task*b.columns:][:b.columns]
	if b.isFirst {
		clear(sums)
	}
	vec.AddColumnSums(sums, x, b.rows, b.columns)
}
