package kernel

import (
	"fmt"
	"go/ast"
	"io"
	"slices"

	"github.com/cosmos72/gomacro/ast2"
	"github.com/cosmos72/gomacro/base/reflect"
	"github.com/cosmos72/gomacro/fast"
	"github.com/cosmos72/gomacro/xreflect"
)

// slots is the room for variables. It is all made at the start, so that copies of the environment share it.
const slots = 1 << 16

func (k *Kernel) prepareInterpreter() {
	k.ir.Comp.Stdout, k.ir.Comp.Stderr, k.ir.Comp.Filepath = io.Discard, io.Discard, "cell"
	env := k.ir.PrepareEnv()
	env.Vals = append(env.Vals, make([]xreflect.Value, slots)...)
	env.Ints = append(env.Ints, make([]uint64, slots)...)
}

// values is what an expression gave.
type values struct {
	all   []any
	types []xreflect.Type
}

// evaluate runs none of a cell unless all of it compiles. If a statement fails, those before it keep their effects.
func (k *Kernel) evaluate(c *cell) (result Output, err error) {
	var parts [][]ast.Node
	before := k.remember()
	err = try(func() {
		k.ir.Comp.Line = 0
		parts = partsOf(k.ir.Comp.ParseBytes([]byte(k.hosted.Commands(c.request.Code))))
		for _, part := range parts {
			for _, node := range part {
				addChecks(node)
			}
			k.compile(part)
		}
	})
	before.restore()
	if err != nil {
		return Output{}, err
	}
	var last values
	for i, part := range parts {
		if cause := c.endedBy(); cause != nil {
			return Output{}, cause
		}
		last, err = k.run(c, part)
		if err == nil {
			err = k.unreadError(c, part, last, slices.Concat(parts[i+1:]...))
		}
		if err != nil {
			return Output{}, fmt.Errorf("cell:%d: %w", k.ir.Comp.Fileset.Position(part[0].Pos()).Line, err)
		}
	}
	return k.render(c, last)
}

// partsOf gives each statement a part. Declarations in a row share one, as they may name each other in any order.
func partsOf(nodes []ast.Node) (parts [][]ast.Node) {
	afterDeclaration := false
	for _, node := range nodes {
		_, isDeclaration := node.(ast.Decl)
		if isDeclaration && afterDeclaration {
			parts[len(parts)-1] = append(parts[len(parts)-1], node)
		} else {
			parts = append(parts, []ast.Node{node})
		}
		afterDeclaration = isDeclaration
	}
	return parts
}

func (k *Kernel) compile(part []ast.Node) *fast.Expr {
	return k.ir.CompileAst(ast2.NodeSlice{X: part})
}

// run declares nothing if it fails. It returns values only for an expression.
func (k *Kernel) run(c *cell, part []ast.Node) (values, error) {
	before := k.remember()
	var code *fast.Expr
	if err := try(func() { code = k.compile(part) }); err != nil {
		before.restore()
		return values{}, err
	}
	if code == nil {
		return values{}, nil
	}
	// The environment holds the place in the code, so a statement that is left behind needs one of its own.
	env := *k.ir.PrepareEnv()
	env.Run = &fast.Run{IrGlobals: env.Run.IrGlobals}
	declares := before.keepRedeclared(&env)
	var results []xreflect.Value
	if err := k.await(c, func() { results = reflect.PackValues(code.AsXV(fast.COptKeepUntyped)(&env)) }); err != nil {
		if declares && c.abandoned.Load() { // so that it cannot declare them when it wakes
			env.Vals, env.Ints = slices.Clone(env.Vals), slices.Clone(env.Ints)
		}
		before.restore()
		return values{}, err
	}
	var got values
	if _, isExpression := part[0].(ast.Expr); isExpression {
		got.types = reflect.PackTypes(code.Type, code.Types)
		for _, result := range results {
			got.all = append(got.all, reflect.ValueInterface(result))
		}
	}
	return got, nil
}

// unreadError returns an error that a part gave and that the rest of its cell does not look at.
func (k *Kernel) unreadError(c *cell, part []ast.Node, got values, rest []ast.Node) error {
	for i, statement := range part {
		if name := errFromCall(statement); name != nil && !reads(slices.Concat(part[i+1:], rest), name.Name) {
			got, _ = k.run(c, []ast.Node{name})
		}
	}
	if len(got.all) == 0 {
		return nil
	}
	err, _ := got.all[len(got.all)-1].(error)
	return err
}

// errFromCall returns the variable err if a statement gives it the last result of a call, or else nil.
func errFromCall(statement ast.Node) *ast.Ident {
	errOf := func(variable, value ast.Expr) *ast.Ident {
		name, isName := variable.(*ast.Ident)
		if _, called := value.(*ast.CallExpr); called && isName && name.Name == "err" {
			return name
		}
		return nil
	}
	switch s := statement.(type) {
	case *ast.AssignStmt:
		return errOf(s.Lhs[len(s.Lhs)-1], s.Rhs[len(s.Rhs)-1])
	case *ast.GenDecl:
		for _, spec := range s.Specs {
			if v, ok := spec.(*ast.ValueSpec); ok && len(v.Values) > 0 {
				if name := errOf(v.Names[len(v.Names)-1], v.Values[len(v.Values)-1]); name != nil {
					return name
				}
			}
		}
	}
	return nil
}

// reads reports whether statements use a variable before they assign to it.
func reads(statements []ast.Node, variable string) bool {
	isIt := func(n ast.Node) bool {
		name, ok := n.(*ast.Ident)
		return ok && name.Name == variable
	}
	mentions := func(n ast.Node) bool { return slices.ContainsFunc(slices.Collect(ast.Preorder(n)), isIt) }
	for _, s := range statements {
		if a, ok := s.(*ast.AssignStmt); ok && isIt(a.Lhs[len(a.Lhs)-1]) {
			return slices.ContainsFunc(a.Rhs, func(e ast.Expr) bool { return mentions(e) })
		}
		if mentions(s) {
			return true
		}
	}
	return false
}

// render leaves out the nil at the end of (value, error).
func (k *Kernel) render(c *cell, v values) (Output, error) {
	n := len(v.all)
	if n > 0 && v.all[n-1] == nil {
		n--
	}
	if n == 0 {
		return Output{}, nil
	}
	var result Output
	if err := k.await(c, func() { result = k.hosted.Render(v.all[:n], v.types[:n]) }); err != nil {
		return Output{}, err
	}
	return result, nil
}
