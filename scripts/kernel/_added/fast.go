// This file is added to gomacro's package fast. The mends in ../build make gomacro call it.

package fast

import (
	"go/ast"
	"maps"
	"slices"

	xr "github.com/cosmos72/gomacro/xreflect"
)

// The kernel sets these.
var (
	Go      func(func())
	Suggest func(name string, existing []string) string
)

func (b *CompBinds) names() []string {
	return slices.AppendSeq(slices.Collect(maps.Keys(b.Binds)), maps.Keys(b.Types))
}

func (c *Comp) noSuchName(name string) string {
	var inScope []string
	for scope := c; scope != nil; scope = scope.Outer {
		inScope = append(inScope, scope.names()...)
	}
	return name + " does not exist" + Suggest(name, inScope)
}

func (imp *Import) noSuchName(name string) string {
	if imp.Binds[name] != nil {
		return imp.Name + "." + name + " is not a type"
	}
	return imp.Name + "." + name + " does not exist" + Suggest(name, imp.names())
}

func (c *Comp) noSuchMember(t xr.Type, node *ast.SelectorExpr) {
	c.Pos = node.Sel.Pos()
	c.Errorf("%v does not exist: %v has no such field or method%s", node, t, Suggest(node.Sel.Name, c.members(t, "")))
}

// members lists the fields and methods that a cell can use.
func (c *Comp) members(t xr.Type, prefix string) []string {
	if t.Kind() == xr.Ptr {
		t = t.Elem()
	}
	return slices.DeleteFunc(c.listFieldsAndMethods(t, prefix), func(name string) bool {
		_, isField, _, isMethod, _ := c.TryLookupFieldOrMethod(t, name)
		return !isField && !isMethod
	})
}

// typeAfterAll reads as a type what has failed as an expression. If it is neither, the likelier error stands.
func (c *Comp) typeAfterAll(expr, bare ast.Expr, asExpression any) xr.Type {
	switch bare.(type) {
	case *ast.ArrayType, *ast.ChanType, *ast.FuncType, *ast.InterfaceType, *ast.MapType, *ast.StructType:
		return c.Type(expr)
	}
	at := c.Pos
	defer func() {
		if recover() != nil {
			c.Pos = at
			panic(asExpression)
		}
	}()
	return c.Type(expr)
}
