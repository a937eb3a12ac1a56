package cpu

import (
	"math"

	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

func copyProbabilities[T kernel.Float](k kernel.CopyProbabilities) error {
	src := kernel.Elems[T](k.Src)
	for i, p := range src {
		if inside := p >= -kernel.ProbabilitySlack && p <= 1+kernel.ProbabilitySlack; !inside {
			return &kernel.ProbabilityError{Value: float64(p), Position: i}
		}
	}
	for from := 0; k.Classes > 0 && from < len(src); from += k.Classes {
		sum := float64(vec.Sum(src[from:][:k.Classes]))
		if math.Abs(sum-1) > kernel.DistributionSlack && (!k.Padded || sum != 0) {
			return &kernel.ProbabilityError{Value: sum, Position: from / k.Classes, Classes: k.Classes}
		}
	}
	copy(kernel.Elems[T](k.Dst), src)
	return nil
}
