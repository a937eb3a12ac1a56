package manual

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nn/nn/internal/testkit/optest"
)

func parse(p listed, names ...string) (files []*ast.File) {
	for _, name := range names {
		files = append(files, optest.Must(parser.ParseFile(token.NewFileSet(), filepath.Join(p.Dir, name), nil, parser.ParseComments)))
	}
	return files
}

func TestEveryPackageHasAnExampleThatRuns(t *testing.T) {
	for _, p := range public() {
		examples := doc.Examples(parse(p, slices.Concat(p.TestGoFiles, p.XTestGoFiles)...)...)
		if !slices.ContainsFunc(examples, func(e *doc.Example) bool { return e.Output != "" }) {
			t.Errorf("%s has no Example with an output", p.ImportPath)
		}
	}
}

// The linter checks the other names, but passes over these.
func TestEveryFieldAndMethodHasAComment(t *testing.T) {
	for _, p := range public() {
		for _, file := range parse(p, p.GoFiles...) {
			ast.FileExports(file)
			for _, name := range uncommented(file) {
				t.Errorf("%s.%s has no comment", p.Name, name)
			}
		}
	}
}

func uncommented(file *ast.File) (names []string) {
	ast.Inspect(file, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.FuncDecl:
			if n.Doc == nil && n.Recv != nil && ast.IsExported(receiver(n)) {
				names = append(names, receiver(n)+"."+n.Name.Name)
			}
			return false
		case *ast.TypeSpec:
			if fields, ok := n.Type.(*ast.StructType); ok {
				for _, f := range fields.Fields.List {
					if f.Doc == nil && f.Comment == nil && len(f.Names) > 0 {
						names = append(names, n.Name.Name+"."+f.Names[0].Name)
					}
				}
			}
		}
		return true
	})
	return names
}

func receiver(method *ast.FuncDecl) string {
	for n := range ast.Preorder(method.Recv.List[0].Type) {
		if name, ok := n.(*ast.Ident); ok {
			return name.Name
		}
	}
	return ""
}
