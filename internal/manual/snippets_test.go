package manual

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"regexp"
	"strings"
	"testing"

	"github.com/nn/nn/internal/testkit/optest"
)

// goBlock matches a block of Go, and the HTML comment above it if there is one.
var goBlock = regexp.MustCompile("(?m)(?:^ *<!-- ([^>]*) -->\n+)?^ *```go\n((?s:.*?))^ *```$")

// checkPage type-checks each block of Go in a page, and returns how many there are.
func checkPage(name, text string) (blocks int, err error) {
	for _, at := range goBlock.FindAllStringSubmatchIndex(text, -1) {
		comment, code := text[max(at[2], 0):max(at[3], 0)], text[at[4]:at[5]]
		position := fmt.Sprintf("%s:%d", name, 1+strings.Count(text[:at[4]], "\n"))
		blocks, err = blocks+1, errors.Join(err, checkBlock(position, comment, code))
	}
	return blocks, err
}

func checkBlock(position, comment, code string) error {
	if file, quoted := strings.CutPrefix(comment, "from "); quoted {
		for line := range strings.Lines(code) {
			if line = strings.TrimSpace(line); !strings.Contains(read(root, file), line) {
				return fmt.Errorf("%s: %s does not have the line %q", position, file, line)
			}
		}
		return nil
	}
	placed := "//line " + position + "\n" + code
	if strings.HasPrefix(code, "package ") {
		return typeCheck(placed, false)
	}
	head := "package snippet; import (\"" + strings.Join(implied(), `"; "`) + "\")\n"
	if strings.HasPrefix(code, "type ") || strings.HasPrefix(code, "func ") {
		return typeCheck(head+comment+"\n"+placed, true)
	}
	return typeCheck(head+read("testdata", "given.txt")+"func _() {\n"+comment+"\n{\n"+placed+"}}", true)
}

// typeCheck lets a fragment leave its variables and imports unused.
func typeCheck(source string, fragment bool) error {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "", source, 0)
	if err != nil {
		return err
	}
	var problems []error
	config := types.Config{Importer: compiled(), Error: func(err error) {
		if !fragment || !strings.Contains(err.Error(), " and not used") {
			problems = append(problems, err)
		}
	}}
	_, _ = config.Check("snippet", files, []*ast.File{file}, nil)
	return errors.Join(problems...)
}

func TestGoInTheManualCompiles(t *testing.T) {
	for name, text := range pages() {
		blocks, err := checkPage(name, text)
		if err != nil {
			t.Errorf("%v\n(CONTRIBUTING.md says how to declare what a snippet takes as given)", err)
		}
		if fences := strings.Count(text, "```go\n"); blocks != fences {
			t.Errorf("%s: checked %d of its %d blocks", name, blocks, fences)
		}
	}
}

func TestWrongGoIsFound(t *testing.T) {
	for cause, page := range map[string]string{
		"page.md:3: undefined: layers.NewLinear": "Text.\n```go\nl := layers.NewLinear(1, 2)\n```",
		"assignment mismatch":                    "```go\nscores := model.Predict(x)\n```",
		"cannot use n":                           "<!-- var n string -->\n```go\nlayers.NewDense(n, 1)\n```",
		"missing return":                         "```go\nfunc f() int {}\n```",
		"declared and not used":                  "```go\npackage main\nfunc main() { n := 1 }\n```",
		"does not have the line":                 "<!-- from nn.go -->\n```go\nfunc Gone()\n```",
	} {
		_, err := checkPage("page.md", page)
		optest.WantError(t, err, cause)
	}
}
