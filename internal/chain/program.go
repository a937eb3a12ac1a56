package chain

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
)

// Op runs a program.
type Op struct {
	program *kernel.Program
	name    string
	specs   []array.Spec
}

func (op Op) Name() string                      { return op.name }
func (op Op) Outputs([]array.Spec) []array.Spec { return op.specs }

func (op Op) Run(b *kernel.Backend, out, in []kernel.Buffer) error {
	return kernel.Run(b, kernel.Chain{Program: op.program, Out: out, In: in})
}

// step returns the step that computes the stored values of g, or nil if there are none. What it reads is then stored.
func (g *group) step() *graph.Step {
	p := pass{group: g}
	for _, l := range slices.Backward(g.links) {
		if l.result.stored || p.reads(l.result) {
			p.live = append(p.live, l)
		}
	}
	if len(p.live) == 0 {
		return nil
	}
	slices.Reverse(p.live)
	p.recompute()
	if len(p.live) > 1 {
		return p.assemble()
	}
	for _, o := range p.live[0].operands {
		o.stored = true
	}
	return p.live[0].step
}

type assembler struct {
	*pass
	*kernel.Program
	step  graph.Step
	known map[source]int // the instruction of each value
}

type source struct {
	*value
	kernel.Spread
}

func (p *pass) assemble() *graph.Step {
	a := assembler{pass: p, Program: new(kernel.Program), known: make(map[source]int, 2*len(p.live))}
	a.Width = cmp.Or(p.width, p.len)
	a.Rows, a.Code = p.len/a.Width, make([]kernel.Instruction, 0, 2*len(p.live))
	names := make([]string, len(p.live))
	for i, l := range p.live {
		names[i] = l.step.Op.Name()
	}
	for _, l := range p.live {
		if a.stores(l) {
			a.add(l)
		}
	}
	a.chooseOutputs()
	a.allocateRegisters()
	s := a.step
	s.Op = Op{a.Program, strings.Join(names, ", "), s.Specs}
	s.Runs, s.Origin = s.Op, p.live[len(p.live)-1].step.Origin
	return &s
}

func (a *assembler) stores(l *link) bool { return l.group == a.group && l.result.stored }

func (a *assembler) emit(in kernel.Instruction) int {
	a.Code = append(a.Code, in)
	return len(a.Code) - 1
}

// add emits l after its operands, each as late as it can be, which keeps few registers in use.
func (a *assembler) add(l *link) int {
	if at, ok := a.known[source{value: l.result}]; ok {
		return at
	}
	in := l.Instruction
	in.Buffer, in.Operands = -1, make([]int, len(l.operands))
	for _, computed := range []bool{true, false} {
		for i, o := range l.operands {
			if a.computes(o.value) == computed {
				in.Operands[i] = a.operand(l, o)
			}
		}
	}
	if in.Action == kernel.DoNumber {
		in.Action, in.Operands = kernel.DoCopy, []int{a.number(in.P)}
	}
	a.known[source{value: l.result}] = a.emit(in)
	return len(a.Code) - 1
}

func (a *assembler) number(p float64) int {
	return a.emit(kernel.Instruction{Action: kernel.DoNumber, Formula: kernel.Formula{P: p}, Buffer: -1})
}

// operand returns the instruction that gives l its operand o.
func (a *assembler) operand(l *link, o operand) int {
	if a.computes(o.value) {
		switch repeats := l.Action == kernel.DoBinary && !a.stores(o.maker); {
		case repeats && o.maker.Action == kernel.DoNumber:
			return a.number(o.maker.P)
		case repeats && o.maker.Action == kernel.DoCopy:
			return a.operand(o.maker, o.maker.operands[0])
		}
		return a.add(o.maker)
	}
	spread, _ := o.spread(a.Width)
	if l.len != a.len && o.to > 1 {
		spread = kernel.Spread{Every: 1, Count: a.Rows}
	}
	key := source{o.value, spread}
	if _, ok := a.known[key]; ok {
		return a.known[key]
	}
	if o.number != nil {
		a.known[key] = a.number(*o.number)
		return a.known[key]
	}
	o.stored, a.step.In = true, append(a.step.In, o.node)
	a.known[key] = a.emit(kernel.Instruction{Action: kernel.DoLoad, Spread: spread, Buffer: len(a.step.In) - 1})
	return a.known[key]
}

// chooseOutputs numbers the stored values. The last whole array is output 0, since that may overwrite the most inputs.
func (a *assembler) chooseOutputs() {
	stored := slices.DeleteFunc(slices.Clone(a.live), func(l *link) bool { return !a.stores(l) })
	at := func(l *link) int { return a.known[source{value: l.result}] }
	rank := func(l *link) int {
		if l.PerRow || l.Action.IsSum() {
			return -1
		}
		return at(l)
	}
	slices.SortStableFunc(stored, func(x, y *link) int { return cmp.Compare(rank(y), rank(x)) })
	for i, l := range stored {
		a.Code[at(l)].Buffer = i
		a.step.Out, a.step.Specs = append(a.step.Out, l.result.node), append(a.step.Specs, l.step.Specs[0])
	}
	last := a.LastUses()
	for i, in := range a.Code {
		if in.Action == kernel.DoLoad && in.Spread == (kernel.Spread{Wide: true, Every: 1, Count: a.Rows}) && last[i] <= rank(stored[0]) {
			a.step.InPlace = append(a.step.InPlace, in.Buffer)
		}
	}
}

// allocateRegisters reuses the register that was freed last, which is likeliest to be in the cache.
func (a *assembler) allocateRegisters() {
	var free []int
	last := a.LastUses()
	for i := range a.Code {
		in := &a.Code[i]
		for _, o := range in.Operands {
			if last[o] == i {
				free, last[o] = append(free, a.Code[o].Register), -1
			}
		}
		if len(free) == 0 {
			free, a.Registers = append(free, a.Registers), a.Registers+1
		}
		if in.Register = free[len(free)-1]; last[i] > i {
			free = free[:len(free)-1]
		}
	}
}
