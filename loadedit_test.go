package nn_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/internal/weightfile"
)

type tensors = map[string]array.Array

// loadInto loads a file of some tensors into a model with the names and shapes of others, and compares the values.
func loadInto(t *testing.T, file, want tensors, options ...nn.LoadOption) error {
	t.Helper()
	path, net := tempFile(t, nil), paramList{}
	optest.NoError(t, weightfile.Write(path, file, nil))
	for name, a := range want {
		net = append(net, nn.NamedParam{Name: name, Param: nn.NewParam(nil, a.Shape...)})
	}
	if err := optest.Must(nn.NewNetworkModel(net)).Load(path, options...); err != nil {
		return err
	}
	for _, p := range net {
		optest.Close(t, p.Name, optest.Must(p.Param.Value()), want[p.Name].Dense(), 0)
	}
	return nil
}

type paramList []nn.NamedParam

func (l paramList) Params() []nn.NamedParam                                 { return l }
func (paramList) ForwardAll(_ *nn.Scope, in []*nn.Node) ([]*nn.Node, error) { return in, nil }

func matrix(rows int, values ...float32) array.Array {
	return array.FromSlice(values, rows, len(values)/rows)
}

func TestLoadJoinsSplitsAndTransposes(t *testing.T) {
	apart := tensors{"0.q": matrix(1, 1, 2), "0.k": matrix(1, 3, 4), "1.q": matrix(1, 5, 6),
		"1.k": array.FromSlice([]float64{7, 8}, 1, 2)}
	packed := tensors{"0.qk": matrix(2, 1, 2, 3, 4), "1.qk": matrix(2, 5, 6, 7, 8)}
	optest.NoError(t, loadInto(t, apart, packed, nn.Join(0, "*.qk", "*.q", "*.k")))
	optest.NoError(t, loadInto(t, packed, apart, nn.Split(0, "*.qk", "*.q", "*.k")))
	optest.NoError(t, loadInto(t, apart, tensors{"0.q": matrix(1, 3, 4, 1, 2), "1.q": matrix(1, 7, 8, 5, 6)},
		nn.Join(-1, "*.q", "*.k", "*.q")))
	optest.NoError(t, loadInto(t, packed, tensors{"0.qk": matrix(2, 1, 3, 2, 4), "1.qk": packed["1.qk"]}, nn.Transpose("0.*")))
	optest.NoError(t, loadInto(t, packed, tensors{"0.qk": matrix(2, 1, 3, 2, 4), "1.qk": matrix(2, 5, 7, 6, 8)},
		nn.Transpose("0.*", "*.qk"))) // which both fit the first

	conv := tensors{"net/w": array.FromSlice([]float32{1, 2, 3, 4, 5, 6}, 1, 2, 3)}
	trim := nn.Rename(func(name string) string { return strings.TrimPrefix(name, "net/") })
	optest.NoError(t, loadInto(t, conv, tensors{"b": array.FromSlice([]float32{2, 5, 3, 6}, 2, 1, 2)},
		trim, nn.Permute("w", 2, 0, 1), nn.SplitLengths(0, "w", []int{1, 2}, "", "a"),
		nn.Rename(func(string) string { return "b" })))
}

func TestLoadRefusesEditsThatDoNotFit(t *testing.T) {
	file := tensors{"a.w": matrix(2, 1, 2, 3, 4), "b.w": matrix(1, 1, 2, 3), "a.bias": array.FromSlice([]float32{1, 2}, 2)}
	for want, edit := range map[string]nn.LoadOption{
		`cannot transpose "a.W": no tensor has such a name`: nn.Transpose("a.W"),
		"cannot transpose a.bias [2]":                       nn.Transpose("a.*"),
		"length 3 has no 2 equal parts":                     nn.Split(1, "b.w", "x", "y"),
		"has no 0 equal parts":                              nn.Split(1, "b.w"),
		"axis 2":                                            nn.Split(2, "b.w", "x"),
		"[4 -1], want 2 that add up to 3":                   nn.SplitLengths(1, "b.w", []int{4, -1}, "x", "y"),
		"another number of *":                               nn.Split(0, "*.w", "x"),
		"they may differ only on axis 0":                    nn.Join(0, "x", "a.w", "b.w"),
		"no tensor is named a.v":                            nn.Join(0, "*.x", "*.w", "*.v"),
		"from the parts []":                                 nn.Join(0, "x"),
		"part 1 of a.w and part 2 of a.w":                   nn.Split(0, "a.w", "b.w", "b.w"),
	} {
		optest.WantError(t, loadInto(t, file, file, nn.Partial(), edit), want)
	}
	if err := loadInto(t, file, file, nn.Transpose("b.w")); !errors.Is(err, nn.ErrShape) {
		t.Errorf("got %v, want an error of shape", err)
	}
}
