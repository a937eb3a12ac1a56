//go:build gpu

package cuda

import (
	"math"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/kernel"
)

func init() {
	implement([]kernel.Dtype{tensor.Float32, tensor.Float64, tensor.Int64, tensor.Uint64}, (*queue).topK)
}

func (q *queue) topK(k kernel.TopK) {
	if k.Classes > math.MaxUint32 {
		q.failf("top-k of %d classes; the limit is %d", k.Classes, math.MaxUint32)
	}
	rows := k.X.Len / k.Classes
	q.launch("topk.top_k", k.Elem(), q.blocks(rows), k.Index, k.Values, k.X, rows, k.Classes, k.K)
}
