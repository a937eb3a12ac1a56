package plan

import (
	"strings"

	"github.com/nn/nn/internal/graph"
)

// equivalents pairs the start of a stock op's printed name with our op for the same job.
var equivalents = [][2]string{
	{"+", "op.Add"}, {"-", "op.Sub"}, {"⊙", "op.Mul"}, {"÷", "op.Div"}, {"A ×", "op.MatMul"}, {"Aᵀ ×", "op.TMatMul"},
	{"tanh", "op.Tanh"}, {"sigmoid", "op.Sigmoid"}, {">", "op.ReLU"}, {"Σ", "op.Sum"}, {"Reshape", "op.Reshape"},
	{"Aᵀ", "op.Permute"}, {"T[", "op.Slice"}, {"Concat", "op.Concat"}, {"Dropout", "op.Dropout"}, {"im2col", "package conv"},
}

// equivalent names what to use in place of a step that a GPU cannot run.
func equivalent(s *graph.Step) string {
	for _, e := range equivalents {
		if s.Stock != nil && strings.HasPrefix(s.Op.Name(), e[0]) {
			return e[1]
		}
	}
	return "the ops of package op"
}
