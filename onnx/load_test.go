package onnx_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/onnxpb"
	"github.com/nn/nn/internal/testkit/onnxtest"
	"github.com/nn/nn/onnx"
)

var (
	node, graphOf   = onnxtest.Node, onnxtest.Graph
	stored, noise   = onnxtest.Tensor, onnxtest.Noise
	fileOf, valueOf = onnxtest.File, onnxtest.Value
)

func networkOf(g *onnxpb.Graph, functions ...*onnxpb.Function) *onnx.Network {
	return fail.Must(onnx.Read(bytes.NewReader(fileOf(g, functions...))))
}

func arrayOf(values any, shape ...int) nn.Value { return fail.Must(nn.Tensor(values, shape...)) }

// runFile loads a file and runs it, and returns the first error.
func runFile(file []byte, inputs ...nn.Value) error {
	return fail.Try(func() {
		fail.Must(fail.Must(nn.NewNetworkModel(fail.Must(onnx.Read(bytes.NewReader(file))))).Run(nil, inputs...))
	})
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "panic") {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func nested(depth int) *onnxpb.Graph {
	g := graphOf("c")
	for range depth {
		g = graphOf("y", node("y", "If", "c", "then_branch", g, "else_branch", graphOf("c")))
	}
	g.Initializers = append(g.Initializers, stored("c", true))
	return g
}

// doubling returns functions of which each calls the one before it twice.
func doubling(depth int) []*onnxpb.Function {
	var all []*onnxpb.Function
	for i, inner := 0, "Relu"; i < depth; i++ {
		all = append(all, &onnxpb.Function{Name: fmt.Sprint("F", i), Inputs: []string{"a"}, Outputs: []string{"c"},
			Nodes: []*onnxpb.Node{node("b", inner, "a"), node("c", inner, "b")}})
		inner = all[i].Name
	}
	return all
}

func hostileFiles() map[string][]byte {
	weight := func(dims ...int64) *onnxpb.Graph {
		w := noise("w", 2, 3)
		w.Dims = dims
		return graphOf("w", w)
	}
	huge, whole := stored("n", []int64{1 << 17, 1 << 17}), fileOf(onnxtest.Classifier())
	unfilled := &onnxpb.Tensor{Name: "w", Element: onnxpb.Element_INT8, Dims: []int64{3}}
	recursive := &onnxpb.Function{Name: "F", Outputs: []string{"y"}, Nodes: []*onnxpb.Node{node("y", "F", "")}}
	storing := doubling(11)
	storing[0].Nodes[0] = node("b", "If", "a", "then_branch", graphOf("w", stored("w", make([]byte, 1<<19))))
	many := make([]string, 3000)
	for i := range many {
		many[i] = fmt.Sprint("y", i)
	}
	cells := graphOf("y z", noise("w", 1, 3, 1), noise("short", 1, 1, 1), noise("long", 1<<15, 1, 1),
		node("y", "GRU", "short w w"), node("z", "GRU", "long w w"))
	return map[string][]byte{
		"more than the file holds":    fileOf(graphOf("y", noise("x", 2), node("y", "F10", "x")), storing...),
		"4194304 operands":            fileOf(graphOf("y0", "x", node(strings.Join(many, " "), "Concat", strings.Repeat("x ", len(many))))),
		"after 1 of other nodes":      fileOf(cells),
		"no graph":                    nil,
		"not an ONNX model":           []byte("version https://git-lfs.github.com/spec/v1\n"),
		"cut short":                   whole[:len(whole)/2],
		`cycle: value "a"`:            fileOf(graphOf("a", node("a", "Relu", "b"), node("b", "Relu", "a"))),
		`cycle: value "y"`:            fileOf(graphOf("y", stored("c", true), node("y", "If", "c", "then_branch", graphOf("y")))),
		`"b" is read, but nothing`:    fileOf(graphOf("a", node("a", "Relu", "b"))),
		`"a" is defined twice`:        fileOf(graphOf("a", "a", node("a", "Relu", "a"))),
		"takes 32 bytes, but it has":  fileOf(weight(2, 4)),
		"takes 4294967296 bytes":      fileOf(weight(1 << 30)),
		"none may be negative":        fileOf(weight(-2, -3)),
		"which is the limit":          fileOf(weight(1<<40, 1<<40)),
		"takes 3 elements, but it":    fileOf(graphOf("w", unfilled)),
		"nested more than 32":         fileOf(nested(33)),
		"branches are nested":         fileOf(nested(1000)),
		"more than 2097152 nodes":     bytes.Repeat([]byte{7<<3 | 2, 2, 1<<3 | 2, 0}, 1<<21), // graphs of an empty node
		"functions are nested":        fileOf(graphOf("y", node("y", "F", "")), recursive),
		"more than 262144 nodes":      fileOf(graphOf("y", noise("x", 2), node("y", "F29", "x")), doubling(30)...),
		"it makes a constant float32": fileOf(graphOf("y", huge, node("y", "ConstantOfShape", "n"))),
		"it makes a constant int64":   fileOf(graphOf("y", huge, stored("x", int64(1)), node("y", "Expand", "x n"))),
		"1e+12 elements": fileOf(graphOf("y", stored("a", int64(0)), stored("b", int64(1e12)), stored("c", int64(1)),
			node("y", "Range", "a b c"))),
		`node "y" (Conv): operand 1 is missing`: fileOf(graphOf("y", noise("x", 1, 1, 2), node("y", "Conv", "x"))),
		"attribute axis is of kind STRING":      fileOf(graphOf("y", noise("x", 2), node("y", "Softmax", "x", "axis", "last"))),
	}
}

func TestAHostileFileIsAClearError(t *testing.T) {
	for want, file := range hostileFiles() {
		t.Run(want, func(t *testing.T) { wantError(t, runFile(file), want) })
	}
}

func TestTablesThatFollowFromShapesCountAsConstants(t *testing.T) {
	file := fileOf(graphOf("y table", "x", stored("n", []int64{1<<28 - 8}), node("y", "ConstantOfShape", "n"),
		node("one", "Size", "x"), stored("last", int64(1000)), node("table", "Range", "one last one")))
	wantError(t, runFile(file, arrayOf([]float32{1})), "it makes a constant int64 [999]")
}

func TestAllThatIsMissingIsListedAtOnce(t *testing.T) {
	foreign := node("d", "Gelu", "c")
	foreign.Domain = "com.microsoft"
	file := fileOf(graphOf("e", "x", node("kept", "Relu", "x"), node("a", "NonZero", "kept"), node("b", "NonZero", "a"),
		node("c", "Cast", "b", "to", int(onnxpb.Element_INT4)), foreign,
		node("e", "If", "d", "then_branch", graphOf("u", node("u", "Unique", "x")), "else_branch", graphOf("x"))))
	_, err := onnx.Read(bytes.NewReader(file))
	wantError(t, err, "op NonZero ×2", "op com.microsoft.Gelu ×1", "op Unique ×1", "elements of type INT4 ×1")
	if !errors.Is(err, onnx.ErrUnsupported) {
		t.Errorf("%v is not ErrUnsupported", err)
	}
	net := fail.Must(onnx.Read(bytes.NewReader(file), onnx.UpTo("kept")))
	checkRuns(t, net, []nn.Value{arrayOf([]float32{-1, 2})}, arrayOf([]float32{0, 2}))
}

// external returns a model that adds up tensors of 2 floats, each at the same place.
func external(tensors int, entries ...string) []byte {
	g := graphOf("y", node("y", "Sum", ""))
	for i := range tensors {
		w := &onnxpb.Tensor{Name: fmt.Sprint("w", i), Element: onnxpb.Element_FLOAT, Dims: []int64{2},
			Location: onnxpb.Tensor_EXTERNAL}
		for pair := range slices.Chunk(entries, 2) {
			w.ExternalData = append(w.ExternalData, &onnxpb.Entry{Key: pair[0], Value: pair[1]})
		}
		g.Initializers, g.Nodes[0].Inputs = append(g.Initializers, w), append(g.Nodes[0].Inputs, w.Name)
	}
	return fileOf(g)
}

func TestExternalDataStaysInsideTheFolder(t *testing.T) {
	outer, weights := t.TempDir(), stored("", []float32{1, 2, 3}).RawData
	files := fstest.MapFS{"outside": {Data: weights}, "model/sub/data": {Data: weights},
		"model/link": {Data: []byte("../outside"), Mode: fs.ModeSymlink}}
	if err := os.CopyFS(outer, files); err != nil {
		t.Fatal(err)
	}
	load := func(file []byte) (*onnx.Network, error) {
		fail.Check(os.WriteFile(filepath.Join(outer, "model", "m.onnx"), file, 0o600))
		return onnx.Load(filepath.Join(outer, "model", "m.onnx"))
	}
	for _, location := range []string{"sub/data", `.\sub\data`} {
		good := external(1, "location", location, "offset", "4", "length", "8")
		files["model/m.onnx"] = &fstest.MapFile{Data: good}
		checkRuns(t, fail.Must(load(good)), nil, arrayOf([]float32{2, 3}))
		checkRuns(t, fail.Must(onnx.LoadFS(files, "model/m.onnx")), nil, arrayOf([]float32{2, 3}))
		wantError(t, runFile(good), "use onnx.Load")
	}
	for want, file := range map[string][]byte{
		`"../outside", which is not a file inside`:     external(1, "location", "../outside"),
		`"sub/../../outside", which is not a file ins`: external(1, "location", "sub/../../outside"),
		"which is not a file inside":                   external(1, "location", filepath.Join(outer, "outside")),
		"escapes":                                      external(1, "location", "link"),
		"not a regular file":                           external(1, "location", "sub"),
		"absent":                                       external(1, "location", "absent"),
		"8 bytes from offset 8":                        external(1, "location", "sub/data", "offset", "8"),
		`offset of its external data is "-4"`:          external(1, "location", "sub/data", "offset", "-4"),
		"external data has 12":                         external(1, "location", "sub/data", "length", "12"),
		"more than 4 times":                            external(100, "location", "sub/data"),
	} {
		_, err := load(file)
		wantError(t, err, want)
	}
}
