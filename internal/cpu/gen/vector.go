package main

import (
	"math"
	"reflect"
	"slices"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// Reg is a vector register, and GP a general one. There are 16 (32 if Wide) and 14, and nothing spills.
type (
	Reg = reg.VecVirtual
	GP  = reg.GPVirtual
	Op  = operand.Op
	Mem = operand.Mem
	U8  = operand.U8
)

// Vec emits one kernel for one element type. Any instruction is a method of its Context.
//
// Its own methods take operands in the order of the formula and return a new register.
// An Op may be a register, memory or a Const.
type Vec struct {
	*build.Context
	Size, Bytes, Lanes int // bytes in an element, and bytes and elements in a vector
	unit               *unit
	labels             int
	opmasks            map[Op]reg.OpmaskVirtual // the K register of each mask, if Wide
	uniform            map[Op]bool              // the results of Bits
}

func (v *Vec) function() *ir.Function {
	file, _ := v.Result() // File.write reports the errors
	functions := file.Functions()
	return functions[len(functions)-1]
}

// pick returns its argument for the element type.
func pick[T any](v *Vec, single, double T) T {
	if v.Size == 4 {
		return single
	}
	return double
}

// emit emits an AVX2 instruction, or its equivalent if the kernel is Wide.
func (v *Vec) emit(mnemonic string, operands ...Op) {
	if !v.Wide() || !v.restate(mnemonic, operands) {
		v.instruction(mnemonic, operands...)
	}
}

func (v *Vec) instruction(mnemonic string, operands ...Op) {
	if v.Wide() {
		mnemonic = v.broadcastingForm(mnemonic, operands)
	}
	args := make([]reflect.Value, len(operands))
	for i, o := range operands {
		args[i] = reflect.ValueOf(o)
	}
	reflect.ValueOf(v.Context).MethodByName(mnemonic).Call(args)
}

// Packed emits stem+"PS" or stem+"PD", with operands in the assembler's order.
func (v *Vec) Packed(stem string, operands ...Op) { v.emit(stem+pick(v, "PS", "PD"), operands...) }

// Single emits stem+"SS" or stem+"SD".
func (v *Vec) Single(stem string, operands ...Op) { v.emit(stem+pick(v, "SS", "SD"), operands...) }

// Reg returns a new register with no value.
func (v *Vec) Reg() Reg {
	if v.Wide() {
		return v.ZMM()
	}
	return v.YMM()
}

// Int returns an integer argument.
func (v *Vec) Int(name string) GP {
	r := v.GP64()
	v.Context.Load(v.Param(name), r)
	return r
}

// Stride returns an argument that counts elements, in bytes.
func (v *Vec) Stride(name string) GP {
	r := v.Int(name)
	v.SHLQ(operand.U8(pick(v, 2, 3)), r)
	return r
}

// Len returns the length of a slice argument.
func (v *Vec) Len(name string) GP {
	r := v.GP64()
	v.Context.Load(v.Param(name).Len(), r)
	return r
}

// Pointer returns a pointer argument, or the start of a slice argument.
func (v *Vec) Pointer(name string) GP {
	if base, err := v.Param(name).Base().Resolve(); err == nil {
		r := v.GP64()
		v.MOVQ(base.Addr, r)
		return r
	}
	return v.Int(name)
}

// Arg returns where an argument lies, to use it without holding a register.
func (v *Vec) Arg(name string) Mem {
	arg, err := v.Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	return arg.Addr
}

// Scalar returns an argument of type T in every lane.
func (v *Vec) Scalar(name string) Reg { return v.Broadcast(v.Arg(name)) }

// Spill moves x to the stack, to be used from there.
func (v *Vec) Spill(x Reg) Mem {
	slot := v.AllocLocal(v.Bytes)
	v.Store(slot, x)
	return slot
}

// ReturnLane makes the first lane of x the result.
func (v *Vec) ReturnLane(x Reg) {
	result, err := v.ReturnIndex(0).Resolve()
	if err != nil {
		panic(err)
	}
	v.Single("VMOV", x.AsX(), result.Addr)
}

// Const returns c in every lane.
func (v *Vec) Const(c float64) Mem {
	return v.Bits(pick(v, uint64(math.Float32bits(float32(c))), math.Float64bits(c)))
}

// Bits returns a bit pattern in every lane.
func (v *Vec) Bits(pattern uint64) Mem {
	table := v.Table(slices.Repeat([]uint64{pattern}, v.Lanes)...)
	v.uniform[table] = true
	return table
}

// Table returns read-only elements with the given bit patterns.
func (v *Vec) Table(patterns ...uint64) Mem {
	var words []operand.Constant
	for i := 0; i < len(patterns); i += 8 / v.Size {
		word := patterns[i]
		if v.Size == 4 {
			word = word&math.MaxUint32 | patterns[i+1]<<32
		}
		words = append(words, operand.U64(word))
	}
	return v.unit.table(words)
}

// Load returns a copy of a register or of memory.
func (v *Vec) Load(x Op) Reg { return v.apply("VMOVU", x) }

// Store writes x to memory or to another register.
func (v *Vec) Store(dst Op, x Reg) { v.Packed("VMOVU", x, dst) }

// Broadcast returns the element at m in every lane.
func (v *Vec) Broadcast(m Op) Reg {
	r := v.Reg()
	v.Single("VBROADCAST", m, r)
	return r
}

// Zero returns a register of zeros.
func (v *Vec) Zero() Reg {
	r := v.Reg()
	v.VXORPS(r, r, r)
	return r
}

func (v *Vec) inRegister(x Op) Reg {
	if r, ok := x.(Reg); ok {
		return r
	}
	return v.Load(x)
}

func (v *Vec) apply(stem string, operands ...Op) Reg {
	r := v.Reg()
	v.Packed(stem, append(operands, r)...)
	return r
}

func (v *Vec) Add(a, b Op) Reg { return v.apply("VADD", b, v.inRegister(a)) }
func (v *Vec) Sub(a, b Op) Reg { return v.apply("VSUB", b, v.inRegister(a)) }
func (v *Vec) Mul(a, b Op) Reg { return v.apply("VMUL", b, v.inRegister(a)) }
func (v *Vec) Div(a, b Op) Reg { return v.apply("VDIV", b, v.inRegister(a)) }
func (v *Vec) And(a, b Op) Reg { return v.apply("VAND", b, v.inRegister(a)) }
func (v *Vec) Or(a, b Op) Reg  { return v.apply("VOR", b, v.inRegister(a)) }
func (v *Vec) Xor(a, b Op) Reg { return v.apply("VXOR", b, v.inRegister(a)) }
func (v *Vec) Sqrt(a Op) Reg   { return v.apply("VSQRT", a) }
func (v *Vec) Neg(a Op) Reg    { return v.Xor(a, v.Const(math.Copysign(0, -1))) }

// Max and Min return b if either is NaN, so put a bound first and the data second.
func (v *Vec) Max(a, b Op) Reg { return v.apply("VMAX", b, v.inRegister(a)) }
func (v *Vec) Min(a, b Op) Reg { return v.apply("VMIN", b, v.inRegister(a)) }

// AddTo adds x to sum in place.
func (v *Vec) AddTo(sum Reg, x Op) { v.Packed("VADD", x, sum, sum) }

// AddProduct adds a·b to sum in place.
func (v *Vec) AddProduct(sum Reg, a, b Op) { v.Packed("VFMADD231", b, v.inRegister(a), sum) }

// MulAdd returns a·b + c, rounded once.
func (v *Vec) MulAdd(a, b, c Op) Reg {
	sum := v.Load(c)
	v.AddProduct(sum, a, b)
	return sum
}

// NegMulAdd returns c - a·b, rounded once.
func (v *Vec) NegMulAdd(a, b, c Op) Reg {
	sum := v.Load(c)
	v.Packed("VFNMADD231", b, v.inRegister(a), sum)
	return sum
}

// Relation is a comparison. Only Unordered and those named Not hold for NaN.
type Relation uint8

const (
	Equal          Relation = 0x00
	Unordered      Relation = 0x03
	NotEqual       Relation = 0x04
	Less           Relation = 0x11
	LessOrEqual    Relation = 0x12
	NotLessOrEqual Relation = 0x16
)

// negated returns the relation that holds wherever r does not.
func (r Relation) negated() Relation { return r ^ 0x04 }

// Compare returns a mask: all ones in the lanes where the relation holds.
func (v *Vec) Compare(a Op, relation Relation, b Op) Reg {
	return v.apply("VCMP", operand.U8(relation), b, v.inRegister(a))
}

// Select returns yes in the lanes of mask, and no elsewhere.
func (v *Vec) Select(mask Reg, yes, no Op) Reg {
	return v.apply("VBLENDV", mask, yes, v.inRegister(no))
}

// Reduce combines all lanes of all xs, with Add or Max for example, into every lane.
func (v *Vec) Reduce(combine func(a, b Op) Reg, xs ...Reg) Reg {
	for len(xs) > 1 {
		xs = append(slices.Clone(xs[2:]), combine(xs[0], xs[1]))
	}
	x, shuffle, orders, pairs := xs[0], "VPERM2F128", []U8{1}, U8(0x5)
	if v.Wide() {
		shuffle, orders, pairs = "VSHUFF64X2", []U8{0x4e, 0xb1}, 0x55
	}
	for _, order := range orders {
		swapped := v.Reg()
		v.emit(shuffle, order, x, x, swapped)
		x = combine(x, swapped)
	}
	for _, order := range pick(v, []U8{0x4e, 0xb1}, []U8{pairs}) {
		x = combine(x, v.apply("VPERMIL", order, x))
	}
	return x
}

// Regs returns n registers made by one call each.
func Regs(n int, create func() Reg) []Reg {
	regs := make([]Reg, n)
	for i := range regs {
		regs[i] = create()
	}
	return regs
}

// FlushingDenormals runs body with denormal operands and results taken as zero,
// since many processors are a hundred times slower on them. It costs some 40 cycles.
func (v *Vec) FlushingDenormals(body func()) {
	const flushToZero, denormalsAreZero = 1 << 15, 1 << 6
	saved, mode := v.AllocLocal(8), v.GP32()
	v.VSTMXCSR(saved)
	v.MOVL(saved, mode)
	v.ORL(operand.U32(flushToZero|denormalsAreZero), mode)
	v.MOVL(mode, saved.Offset(4))
	v.VLDMXCSR(saved.Offset(4))
	body()
	v.VLDMXCSR(saved)
}
