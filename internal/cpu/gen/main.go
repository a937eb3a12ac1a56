// Command gen writes the assembly of the CPU backend, and every form of the table in internal/formula.
// Run it with go generate ./internal/cpu/...
//
// A family of kernels is one file here, which registers itself:
//
//	func init() {
//		family("vec", "axpy", func(f *File) {
//			f.Kernel("axpy", "(y []T, a T, x []T)", func(v *Vec) {
//				y, a, x := v.Pointer("y"), v.Scalar("a"), v.Pointer("x")
//				v.Loop(v.Len("y"), 4, func(at Cursor) {
//					at.Store(y, v.MulAdd(a, at.Load(x), at.Load(y)))
//				})
//			})
//		})
//	}
//
// That gives package internal/cpu/vec the generic function axpyVector, to be called when
// isa.Vector is set. It is declared on every platform, so callers need no build tags.
// Its NEON form is made from the AVX2 one, unless the family is in x86Families.
// WideKernel in place of Kernel adds an AVX-512 form, which axpyVector takes when isa.Wide is set.
// Kernels check no bounds, and cannot be preempted, so a call should last under a millisecond.
//
// With arguments, only the families whose "directory/name" starts with one are written.
// The table's Go and CUDA go by "table".
package main

import (
	"log"
	"os"
	"slices"
	"strings"
)

var families = map[string]func() error{}

// family registers kernels for the files name_*.{s,go} of a directory under internal/cpu.
func family(dir, name string, define func(*File)) {
	families[dir+"/"+name] = func() error {
		f := newFile(dir, name)
		define(f)
		return f.write()
	}
}

func main() {
	log.SetFlags(0)
	for id, generate := range families {
		only := os.Args[1:]
		if len(only) > 0 && !slices.ContainsFunc(only, func(prefix string) bool { return strings.HasPrefix(id, prefix) }) {
			continue
		}
		if err := generate(); err != nil {
			log.Fatalf("%s: %v", id, err)
		}
	}
}
