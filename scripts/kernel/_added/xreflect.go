// This file is added to gomacro's package xreflect.

package xreflect

import (
	"slices"

	"github.com/cosmos72/gomacro/go/types"
)

// Remember returns a function that undoes later declarations of a type or its methods, which change it in place.
func Remember(t Type) (restore func()) {
	inner := unwrap(t)
	named, ok := inner.gtype.(*types.Named)
	if !ok {
		return func() {}
	}
	oldInner, oldNamed, bodies := *inner, *named, slices.Clone(inner.methodvalue)
	var methods []*types.Func
	for i := 0; i < named.NumMethods(); i++ {
		methods = append(methods, named.Method(i))
	}
	return func() {
		*inner, *named = oldInner, oldNamed
		inner.methodvalue, inner.cache.field, inner.cache.method = bodies, nil, nil
		for _, method := range methods {
			named.ReplaceMethod(method)
		}
		inner.universe.InvalidateCache()
	}
}
