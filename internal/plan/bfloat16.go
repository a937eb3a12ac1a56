package plan

import (
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ops"
)

// widenFor points those inputs that op cannot read as bfloat16 at float32 copies, which all plans share.
func (c *compiler) widenFor(op graph.Op, in []place) {
	type widened struct{}
	for i, p := range in {
		halves, narrow := c.halves[p.storage]
		if narrow && !ops.ReadsBFloat16(op, i) {
			in[i].storage = &storage{kind: constant, buffer: kernel.Derived(halves.Buffer, widened{}, func() kernel.Buffer {
				whole := fail.Must(halves.Convert(tensor.Float32)).Buffer
				whole.Memo = new(kernel.Memo)
				return whole
			})}
		}
	}
}
