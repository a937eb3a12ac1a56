package kernel

import (
	"maps"

	"github.com/cosmos72/gomacro/fast"
	"github.com/cosmos72/gomacro/xreflect"
)

// scope is the notebook's names at one time. gomacro changes them as it compiles, before any code has run.
type scope struct {
	compiler *fast.Comp
	binds    map[string]*fast.Bind
	types    map[string]xreflect.Type
	undo     []func()
}

func (k *Kernel) remember() *scope {
	s := &scope{compiler: k.ir.Comp, binds: maps.Clone(k.ir.Comp.Binds), types: maps.Clone(k.ir.Comp.Types)}
	for _, t := range s.types {
		s.undo = append(s.undo, k.hosted.Remember(t))
	}
	return s
}

// keepRedeclared also remembers the values of the names that were declared again since, as they reuse their slots.
// It reports whether anything was declared.
func (s *scope) keepRedeclared(env *fast.Env) bool {
	vals, ints := env.Vals, env.Ints
	for name, old := range s.binds {
		at := old.Desc.Index()
		switch {
		case s.compiler.Binds[name] == old || at == fast.NoIndex:
		case old.Desc.Class() == fast.IntBind:
			s.undo = append(s.undo, keep(&ints[at]))
			if old.Type.Kind() == xreflect.Complex128 {
				s.undo = append(s.undo, keep(&ints[at+1]))
			}
		default:
			s.undo = append(s.undo, keep(&vals[at]))
		}
	}
	return !maps.Equal(s.binds, s.compiler.Binds)
}

func keep[T any](slot *T) (restore func()) {
	kept := *slot
	return func() { *slot = kept }
}

func (s *scope) restore() {
	s.compiler.Binds, s.compiler.Types = s.binds, s.types
	s.compiler.Code.Clear()
	for _, undo := range s.undo {
		undo()
	}
}
