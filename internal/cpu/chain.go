package cpu

import (
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// A chain runs a block at a time, with a vector routine for each instruction. Its registers stay in the first cache.
var chainBlockBytes = 4096

// maxTaskBlocks bounds the terms that a task adds one after another.
const maxTaskBlocks = 256

// chainWork cuts [Rows, Width] into blocks: several whole rows, or a piece of one.
type chainWork[T kernel.Float] struct {
	kernel.Chain
	height, length int // of a block
	pieces         int // in a row
	blocks, tasks  int

	partials []T                       // for each closing sum, a term for each block or a row for each task
	starts   [kernel.MaxSums + 1]int32 // of each one's, in cache lines
}

func chain[T kernel.Float](k kernel.Chain) error {
	p, size := k.Program, chainBlockBytes/int(k.Elem().Size())
	w := chainWork[T]{Chain: k, height: min(max(size/p.Width, 1), p.Rows), length: p.Width}
	if p.Width > size && !p.NeedsWholeRows() {
		w.length = size
	}
	w.pieces = ints.CeilDiv(p.Width, w.length)
	w.blocks = ints.CeilDiv(p.Rows, w.height) * w.pieces
	w.tasks = max(min(pool.Parts(p.Rows*p.Width, chainGrain(p)), w.blocks), ints.CeilDiv(w.blocks, maxTaskBlocks))

	sums := 0
	for i := range p.Code {
		if terms := w.partialsOf(&p.Code[i]); terms > 0 {
			w.starts[sums+1] = w.starts[sums] + int32(ints.CeilDiv(terms, partialsLine))
			sums++
		}
	}
	loan := pool.Borrow[T](int(w.starts[sums]) * partialsLine)
	defer loan.Return()
	w.partials = loan.Data
	split(w.tasks, 1, w)
	w.closeSums()
	return nil
}

const partialsLine = 16

func chainGrain(p *kernel.Program) int {
	work := 0
	for i := range p.Code {
		switch in := &p.Code[i]; {
		case in.Costly():
			work += moveGrain / mathGrain * 2
		case in.Action > kernel.DoNumber:
			work++
		}
	}
	return 2 * moveGrain / max(work, 2)
}

func (w *chainWork[T]) partialsOf(in *kernel.Instruction) int {
	switch in.Action {
	case kernel.DoSumColumns:
		return w.tasks * w.Program.Width
	case kernel.DoSumRuns:
		return w.blocks
	}
	return 0
}

func (w *chainWork[T]) partial(sum int) []T { return w.partials[int(w.starts[sum])*partialsLine:] }

func (w *chainWork[T]) closeSums() {
	sum := 0
	for i := range w.Program.Code {
		in := &w.Program.Code[i]
		if w.partialsOf(in) == 0 {
			continue
		}
		dst := kernel.Elems[T](w.Out[in.Buffer])
		if in.Action == kernel.DoSumColumns {
			sumMiddle(dst, w.partial(sum), 1, w.tasks, len(dst), T(in.P))
		} else {
			sumMiddle(dst, w.partial(sum), len(dst), w.blocks/len(dst), 1, T(in.P))
		}
		sum++
	}
}

func (w chainWork[T]) run(from, to int) {
	stride := ints.RoundUp(w.height*w.length, partialsLine)
	loan := pool.Borrow[T](w.Program.Registers * stride)
	defer loan.Return()
	b := chainBlock[T]{chainWork: &w, registers: loan.Data, stride: stride}
	for b.task = from; b.task < to; b.task++ {
		first, end := pool.Span(w.blocks, w.tasks, b.task)
		for b.index = first; b.index < end; b.index++ {
			b.row, b.column, b.isFirst = b.index/w.pieces*w.height, b.index%w.pieces*w.length, b.index == first
			b.rows, b.columns = min(w.height, w.Program.Rows-b.row), min(w.length, w.Program.Width-b.column)
			b.run()
		}
	}
}

// chainBlock is a block in progress.
type chainBlock[T kernel.Float] struct {
	*chainWork[T]
	task, index                int
	isFirst                    bool // of its task
	row, column, rows, columns int

	registers []T
	stride    int
	values    [kernel.MaxInstructions]vec.Operand[T]
}

func (b *chainBlock[T]) run() {
	sum := 0
	for i := range b.Program.Code {
		in := &b.Program.Code[i]
		dst := b.registers[in.Register*b.stride:][:b.rows*b.columns]
		switch {
		case in.Action == kernel.DoLoad:
			b.values[i] = b.load(in, dst)
		case in.Action == kernel.DoNumber:
			dst[0] = T(in.P)
			b.values[i] = vec.Operand[T]{Data: dst}
		case in.PerRow:
			if dst = dst[:b.rows]; in.Buffer >= 0 {
				dst = kernel.Elems[T](b.Out[in.Buffer])[b.row:][:b.rows]
			}
			b.compute(in, dst, 1)
			b.values[i] = vec.Operand[T]{Data: dst, Stride: 1}
		case in.Action.IsSum():
			b.addTo(b.partial(sum), in, dst)
			sum++
		default:
			if in.Buffer >= 0 {
				dst = kernel.Elems[T](b.Out[in.Buffer])[b.row*b.Program.Width+b.column:][:len(dst)]
			}
			b.compute(in, dst, b.columns)
			b.values[i] = vec.Operand[T]{Data: dst, Stride: b.columns, Step: 1}
		}
	}
}

// load finds the block in an input. It gathers the rows in spare only if they are not evenly spaced there.
func (b *chainBlock[T]) load(in *kernel.Instruction, spare []T) vec.Operand[T] {
	s, data := in.Spread, kernel.Elems[T](b.In[in.Buffer])
	length, step := 1, 0
	if s.Wide {
		length, step, data = b.Program.Width, 1, data[b.column:]
	}
	first := b.row / s.Every % s.Count
	switch {
	case s.Every == 1 && first+b.rows <= s.Count:
		return vec.Operand[T]{Data: data[first*length:], Stride: length, Step: step}
	case s.Count == 1 || b.row%s.Every+b.rows <= s.Every:
		return vec.Operand[T]{Data: data[first*length:], Step: step}
	}
	for r := range b.rows {
		copy(spare[r*length:][:length], data[(b.row+r)/s.Every%s.Count*length:])
	}
	return vec.Operand[T]{Data: spare, Stride: length, Step: step}
}

// compute sets dst [rows, width].
func (b *chainBlock[T]) compute(in *kernel.Instruction, dst []T, width int) {
	x := &b.values[in.Operands[0]]
	y := &b.values[in.Operands[len(in.Operands)-1]]
	switch in.Action {
	case kernel.DoCopy:
		repeat(dst, b.rows, width, x)
	case kernel.DoBinary:
		if u, v := flattened(*x, b.rows, width), flattened(*y, b.rows, width); u.Data != nil && v.Data != nil {
			vec.BinaryRows(in.Operator, dst, 1, len(dst), u, v)
		} else {
			vec.BinaryRows(in.Operator, dst, b.rows, width, *x, *y)
		}
	case kernel.DoMap:
		vec.Map(in.Formula, dst, x.Data)
	case kernel.DoMapGrad:
		vec.MapGrad(in.Formula, dst, x.Data, y.Data)
	case kernel.DoCompare:
		vec.Compare(in.Relation, dst, x.Data, y.Data)
	case kernel.DoWhere:
		vec.Where(dst, x.Data, b.values[in.Operands[1]].Data, y.Data)
	case kernel.DoSumRow:
		for r := range dst {
			dst[r] = T(in.P) * vec.Sum(x.Data[r*b.columns:][:b.columns])
		}
	}
}

// flattened returns x [rows, width] as one row, or the zero Operand if it cannot be.
func flattened[T kernel.Float](x vec.Operand[T], rows, width int) vec.Operand[T] {
	switch {
	case width == 1 && x.Stride <= 1:
		return vec.Operand[T]{Data: x.Data, Step: x.Stride}
	case rows == 1 || x.Stride == x.Step*width:
		return x
	}
	return vec.Operand[T]{}
}

func repeat[T kernel.Float](dst []T, rows, width int, x *vec.Operand[T]) {
	switch {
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
func (b *chainBlock[T]) addTo(partials []T, in *kernel.Instruction, spare []T) {
	x := b.values[in.Operands[0]].Data[:len(spare)]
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
