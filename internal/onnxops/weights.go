package onnxops

import (
	"bytes"
	"math"
	"regexp"
	"slices"
	"strconv"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/onnxfile"
)

// Weights is the stored tensors of a file that have become parameters. The others are constants.
type Weights struct {
	of    map[*onnxfile.Value]weight
	bytes int64 // of all stored tensors
}

type weight struct {
	nn.NamedParam
	declared tensor.Dtype
}

// largeTensor is the elements from which a tensor that is not trained is still a parameter, so that plans share it.
const largeTensor = 1 << 12

// unnamed matches the initialisers that PyTorch's default exporter makes of constants, and of rearranged weights.
var unnamed = regexp.MustCompile(`^val_\d+$`)

// NewWeights takes the tensors of the parameters out of values, which are a result of onnxfile.Needed.
func NewWeights(values []*onnxfile.Value) *Weights {
	w, roles, names := &Weights{of: map[*onnxfile.Value]weight{}}, rolesOf(values), map[string]int{}
	hasInitialisers := slices.ContainsFunc(values, func(v *onnxfile.Value) bool {
		return holdsFloats(v) && !v.Literal && v.Tensor.Len() > 1
	})
	for _, v := range values {
		a, role := v.Tensor, roles[v]
		if a.IsZero() {
			continue
		}
		w.bytes += bytesOf(a.Spec)
		// A file without initialisers has its weights among its literals.
		learned := a.Len() > 1 && (!v.Literal || !hasInitialisers) || a.Rank() == 1 && !v.Literal
		// A scale, or the ones and zeros of a norm without weights.
		if (v.Literal && hasInitialisers || a.Rank() == 1 && unnamed.MatchString(v.Name)) && isUniform(a) {
			learned, role = false, role&^trained
		}
		var p *nn.Param
		switch {
		case role&steering != 0 || a.IsEmpty():
			continue
		case holdsFloats(v) && role&fixed == 0 && (learned || role&trained != 0) && !masks(a):
			p = fail.Must(nn.NewParamFrom(graph.DeviceArray(a)))
		case a.Len() >= largeTensor || role&fixed != 0 && a.Len() > 1:
			p = fail.Must(nn.NewStatisticFrom(graph.DeviceArray(a)))
		default:
			continue
		}
		w.of[v], v.Tensor = weight{nn.NamedParam{Name: unique(names, v.Name), Param: p}, a.Dtype}, array.Array{}
	}
	return w
}

func holdsFloats(v *onnxfile.Value) bool { return dtype.Is(v.Tensor.Dtype, dtype.Float|dtype.Half) }

// masks reports whether an array has an infinity or the like among its first elements, as a mask has.
func masks(a array.Array) bool {
	n := min(a.Len(), 64)
	first := array.Array{Spec: a.WithShape(n), Backend: a.Backend, Buffer: a.Buffer.Slice(0, n)}
	return slices.ContainsFunc(fail.Must(first.Floats()), func(x float64) bool { return math.Abs(x) >= 1e30 })
}

// isUniform reports whether each element equals the next.
func isUniform(a array.Array) bool {
	all, size := a.Buffer.Bytes(), int(a.Dtype.Size())
	return len(all) == 0 || bytes.Equal(all[size:], all[:len(all)-size])
}

// unique numbers the later uses of a name, which branches and functions may repeat.
func unique(uses map[string]int, name string) string {
	if uses[name]++; uses[name] > 1 || name == "" {
		return unique(uses, name+"#"+strconv.Itoa(uses[name]))
	}
	return name
}

// rolesOf finds what the readers of each value take it for, directly or through other ops.
func rolesOf(values []*onnxfile.Value) map[*onnxfile.Value]role {
	roles := map[*onnxfile.Value]role{}
	for _, v := range slices.Backward(values) {
		n := v.Producer
		if n == nil {
			continue
		}
		inherited := roles[v] & steering
		if n.Op == "Identity" || n.Op == "Cast" || n.Op == "CastLike" {
			inherited = roles[v]
		}
		own := translators[n.Op].roles
		for i, in := range n.In {
			switch {
			case i >= len(own):
				roles[in] |= inherited
			case own[i] != unread:
				roles[in] |= inherited | own[i]
			}
		}
		for _, b := range n.Branches {
			for _, out := range b.Outputs {
				roles[out] |= inherited
			}
		}
	}
	return roles
}

// Among lists the parameters among values.
func (w *Weights) Among(values []*onnxfile.Value) (named []nn.NamedParam) {
	for _, v := range values {
		if p, ok := w.of[v]; ok {
			named = append(named, p.NamedParam)
		}
	}
	return named
}
