package nn

import (
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
)

// Weights is a model, or a layer or network within one.
type Weights interface{ Params() []NamedParam }

// CopyWeights gives the parameters and statistics of dst the values of those with the same names in src.
// On one device, nothing leaves it. If names or shapes differ, dst is unchanged.
func CopyWeights(dst, src Weights) error { return BlendWeights(dst, src, 1) }

// BlendWeights is [CopyWeights] for dst += share·(src - dst), as a Polyak target is updated. Counters are copied.
func BlendWeights(dst, src Weights, share float64) (err error) {
	defer fail.Guard("copy weights", &err)
	if array.IsNil(dst) || array.IsNil(src) {
		fail.With("the destination or the source is nil")
	}
	engine.Pair(coresOf(dst.Params()), coresOf(src.Params())).Blend(share)
	return nil
}
