package manual

import (
	"bytes"
	"encoding/json"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/nn/nn/internal/testkit/optest"
)

const (
	root   = "../.."
	module = "github.com/nn/nn"
)

// listed is a package as go list describes it.
type listed struct {
	Name, ImportPath, Dir, Export      string
	GoFiles, TestGoFiles, XTestGoFiles []string
}

func list(args ...string) (all []listed) {
	cmd := exec.Command("go", append([]string{"list", "-json=Name,ImportPath,Dir,Export,GoFiles,TestGoFiles,XTestGoFiles"}, args...)...)
	cmd.Dir, cmd.Stderr = root, os.Stderr
	for decoder := json.NewDecoder(bytes.NewReader(optest.Must(cmd.Output()))); decoder.More(); {
		var p listed
		if err := decoder.Decode(&p); err != nil {
			panic(err)
		}
		all = append(all, p)
	}
	return all
}

// public lists the packages that users can import.
var public = sync.OnceValue(func() (packages []listed) {
	for _, p := range list("./...") {
		if p.Name != "main" && !strings.Contains(p.ImportPath, "/internal") {
			packages = append(packages, p)
		}
	}
	return packages
})

// implied lists the packages that a snippet need not import.
func implied() []string {
	paths := []string{"context", "errors", "fmt", "log", "math", "math/big", "math/rand/v2", "os", "strings", "time",
		"gorgonia.org/gorgonia", "gorgonia.org/tensor"}
	for _, p := range public() {
		paths = append(paths, p.ImportPath)
	}
	return paths
}

// compiled imports the implied packages and all that they import.
var compiled = sync.OnceValue(func() types.Importer {
	exports := map[string]string{}
	for _, p := range list(append([]string{"-export", "-deps"}, implied()...)...) {
		exports[p.ImportPath] = p.Export
	}
	return importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
})

// pages returns the text of each Markdown file of the manual, by its path in the module.
func pages() map[string]string {
	texts := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		for _, path := range optest.Must(filepath.Glob(filepath.Join(root, pattern))) {
			texts[optest.Must(filepath.Rel(root, path))] = read(path)
		}
	}
	return texts
}

func read(path ...string) string {
	return strings.ReplaceAll(string(optest.Must(os.ReadFile(filepath.Join(path...)))), "\r\n", "\n")
}
