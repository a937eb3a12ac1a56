package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/format"
	"go/parser"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

const (
	generator   = "internal/cpu/gen"
	isaPackage  = "github.com/nn/nn/internal/cpu/isa"
	vectorBytes = 32
)

// x86Families have no NEON form, and are called when isa.AVX2 is set.
var x86Families = []string{"convolve/mode", "gemm/mixed", "lines/pairs", "vec/widen"}

// File collects the kernels of a family.
type File struct {
	dir, name    string
	narrow, wide *unit
	// The Go beside them: for amd64, for arm64, and for platforms that have no assembly.
	stubs, neonStubs, fallbacks strings.Builder
}

// unit is one assembly file.
type unit struct {
	*build.Context
	bytes  int // in a vector
	tables map[string]operand.Mem
}

func newFile(dir, name string) *File {
	return &File{dir: dir, name: name, narrow: newUnit(vectorBytes), wide: newUnit(wideBytes)}
}

func newUnit(bytes int) *unit {
	u := &unit{build.NewContext(), bytes, map[string]operand.Mem{}}
	u.ConstraintExpr("!purego")
	return u
}

var typeParameter = regexp.MustCompile(`\bT\b`)

func instantiate(source, elem string) string { return typeParameter.ReplaceAllString(source, elem) }

// Kernel emits body for float32 and float64, behind the generic function name+"Vector".
// In the signature, such as "(y, x []T, p *T, a T, n int) T", T is the element type.
func (f *File) Kernel(name, signature string, body func(v *Vec)) {
	f.kernel(name, signature, body, "")
}

// WideKernel is Kernel with body emitted for AVX-512 as well. It is for a body whose
// arguments mean the same for any number of lanes.
func (f *File) WideKernel(name, signature string, body func(v *Vec)) {
	f.kernel(name, signature, body, "isa.Wide")
}

// WideKernelIf is WideKernel for a body that needs more of its arguments when its vectors are wider.
// The AVX-512 form runs if they meet a condition, in Go, in which LANES stands for its number of lanes.
func (f *File) WideKernelIf(condition, name, signature string, body func(v *Vec)) {
	f.kernel(name, signature, body, "isa.Wide && "+strings.ReplaceAll(condition, "LANES", "(2 * isa.Lanes[T]())"))
}

func (f *File) kernel(name, signature string, body func(v *Vec), wideIf string) {
	header := fmt.Sprintf("\nfunc %sVector[T float32 | float64]%s", name, signature)
	declarations, choice := f.narrow.instances(name, signature, body)
	fmt.Fprintf(&f.neonStubs, "%s%s {\n%s\n}\n", declarations, header, choice)
	if wideIf != "" {
		more, wideChoice := f.wide.instances(name+"Wide", signature, body)
		declarations, choice = declarations+more, fmt.Sprintf("if %s {\n%s\n} else %s", wideIf, wideChoice, choice)
	}
	fmt.Fprintf(&f.stubs, "%s%s {\n%s\n}\n", declarations, header, choice)
	fmt.Fprintf(&f.fallbacks, "%s {\npanic(\"no vector kernels on this platform\")\n}\n", header)
}

// instances emits body for each element type. It returns their declarations, and the statement that calls the one for T.
func (u *unit) instances(name, signature string, body func(v *Vec)) (declarations, choice string) {
	var calls []any
	for _, size := range []int{4, 8} {
		declaration, call := u.instance(name, signature, size, body)
		declarations, calls = declarations+declaration, append(calls, call)
	}
	return declarations, fmt.Sprintf("if unsafe.Sizeof(T(0)) == 4 {\n%s\n} else {\n%s\n}", calls...)
}

// instance emits body for elements of one size. It returns its declaration, and the statement that calls it.
func (u *unit) instance(name, signature string, size int, body func(v *Vec)) (declaration, statement string) {
	elem, symbol := fmt.Sprint("float", 8*size), fmt.Sprint(name, "F", 8*size)
	u.define(symbol, instantiate(signature, elem), size, body)
	return fmt.Sprintf("\n//go:noescape\nfunc %s%s\n", symbol, instantiate(signature, elem)), call(symbol, signature, elem)
}

// define emits one function, whose elements have size bytes.
func (u *unit) define(symbol, signature string, size int, body func(v *Vec)) {
	u.Function(symbol)
	u.Attributes(attr.NOSPLIT)
	u.SignatureExpr("func" + signature)
	v := &Vec{
		Context: u.Context, Size: size, Bytes: u.bytes, Lanes: u.bytes / size,
		unit: u, opmasks: map[Op]reg.OpmaskVirtual{}, uniform: map[Op]bool{},
	}
	body(v)
	v.pruneMasks()
	v.VZEROUPPER()
	v.RET()
	// Dynamic linking overwrites R15 at each use of a global. Being read at the end
	// keeps it from the allocator.
	ret := v.function().Nodes[len(v.function().Nodes)-1].(*ir.Instruction)
	ret.Inputs = append(ret.Inputs, reg.R15)
}

// call returns the statement by which the generic function calls one of its instances.
func call(symbol, signature, elem string) string {
	parsed, err := parser.ParseExpr("func" + signature)
	if err != nil {
		panic(fmt.Errorf("signature of %s: %w", symbol, err))
	}
	fn := parsed.(*ast.FuncType)
	var args []string
	for _, field := range fn.Params.List {
		generic := types.ExprString(field.Type)
		concrete := instantiate(generic, elem)
		for _, name := range field.Names {
			switch generic {
			case concrete:
				args = append(args, name.Name)
			case "T":
				args = append(args, fmt.Sprintf("%s(%s)", elem, name))
			default:
				args = append(args, fmt.Sprintf("*(*%s)(unsafe.Pointer(&%s))", concrete, name))
			}
		}
	}
	text := fmt.Sprintf("%s(%s)", symbol, strings.Join(args, ", "))
	if fn.Results == nil {
		return text
	}
	return fmt.Sprintf("return %s(%s)", types.ExprString(fn.Results.List[0].Type), text)
}

// table returns the address of read-only data, shared by the kernels of the file.
func (u *unit) table(values []operand.Constant) operand.Mem {
	key := fmt.Sprintf("%T%v", values[0], values)
	if _, ok := u.tables[key]; !ok {
		u.tables[key] = u.StaticGlobal(fmt.Sprint("table", len(u.tables)))
		u.DataAttributes(attr.RODATA | attr.NOPTR)
		for _, value := range values {
			u.AppendDatum(value)
		}
	}
	return u.tables[key]
}

func (f *File) write() error {
	code, err := f.narrow.Result()
	wide, wideErr := f.wide.Result()
	if err := errors.Join(err, wideErr); err != nil {
		return err
	}
	used := studyUsage(code)
	if err := errors.Join(pass.Compile.Execute(code), pass.Compile.Execute(wide)); err != nil {
		return err
	}
	if err := checkNarrow(code); err != nil {
		return err
	}
	encodeBFloat16(wide)
	base := filepath.Join("..", f.dir, f.name)
	const importUnsafe = "import \"unsafe\"\n"
	imports, others := importUnsafe, "!amd64 || purego"
	if len(wide.Functions()) > 0 {
		imports = fmt.Sprintf("import (\n\"unsafe\"\n\n%q\n)\n", isaPackage)
		err = writeAssembly(base+"_wide_amd64.s", wide)
	}
	if !slices.Contains(x86Families, f.dir+"/"+f.name) {
		others = "!(amd64 || arm64) || purego"
		err = errors.Join(err, os.WriteFile(base+"_arm64.s", neonAssembly(code, used), 0o644), writeGo(base+"_arm64.go", "!purego", importUnsafe+f.neonStubs.String()))
	}
	return errors.Join(
		err,
		writeAssembly(base+"_amd64.s", code),
		writeGo(base+"_amd64.go", "!purego", imports+f.stubs.String()),
		writeGo(base+"_other.go", others, f.fallbacks.String()),
	)
}

func writeAssembly(path string, code *ir.File) error {
	assembly, err := printer.NewGoAsm(printer.Config{Name: generator}).Print(code)
	if err != nil {
		return err
	}
	return os.WriteFile(path, assembly, 0o644)
}

func writeGo(path, constraint, body string) error {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return err
	}
	source, err := format.Source(fmt.Appendf(nil,
		"// Code generated by %s. DO NOT EDIT.\n\n//go:build %s\n\npackage %s\n\n%s", generator, constraint, filepath.Base(dir), body))
	if err != nil {
		return err
	}
	return os.WriteFile(path, source, 0o644)
}
