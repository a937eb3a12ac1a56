package onnxexport

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/formula"
	"github.com/nn/nn/internal/graph"
)

// opsIn returns the types of a package that have a Name method, or a name that ends in Op.
func opsIn(folder string) (names []string) {
	for _, path := range fail.Must(filepath.Glob(filepath.Join(folder, "*.go"))) {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		ast.Inspect(fail.Must(parser.ParseFile(token.NewFileSet(), path, nil, 0)), func(n ast.Node) bool {
			switch n := n.(type) {
			case *ast.TypeSpec:
				if _, isInterface := n.Type.(*ast.InterfaceType); !isInterface && strings.HasSuffix(n.Name.Name, "Op") {
					names = append(names, n.Name.Name)
				}
			case *ast.FuncDecl:
				if n.Recv != nil && n.Name.Name == "Name" {
					receiver := n.Recv.List[0].Type
					if pointer, ok := receiver.(*ast.StarExpr); ok {
						receiver = pointer.X
					}
					names = append(names, receiver.(*ast.Ident).Name)
				}
			}
			return true
		})
	}
	return names
}

func TestEveryOpIsExportedOrRefused(t *testing.T) {
	defined, listed := slices.Concat(opsIn("../ops"), opsIn("../graph")), slices.Collect(maps.Keys(translations))
	for _, ops := range refusals {
		listed = append(listed, ops...)
	}
	for _, name := range defined {
		if !slices.Contains(listed, name) {
			t.Errorf("op %s is in neither translations nor refusals, in table.go", name)
		}
	}
	for i, name := range listed {
		if !slices.Contains(defined, name) || slices.Contains(listed[:i], name) {
			t.Errorf("table.go lists %s twice, or it is not an op", name)
		}
	}
}

func TestEveryFormulaCanBeSpelledOut(t *testing.T) {
	for _, row := range slices.Concat(formula.Functions, formula.Operators, formula.Relations) {
		c := &call{&translator{draft: new(draft)}, &graph.Step{Specs: graph.Specs(array.Spec{Dtype: tensor.Float32})}}
		if err := fail.Try(func() { c.spellOut(row.Value, nil) }); err != nil {
			t.Errorf("%s: %v", row.Name, err)
		}
	}
}
