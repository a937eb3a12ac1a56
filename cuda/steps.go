//go:build gpu

package cuda

import "github.com/nn/nn/internal/kernel"

func init() {
	implement(floats, (*queue).rotate)
	implement(floats, (*queue).appendSteps)
}

func (q *queue) rotate(k kernel.Rotate) {
	q.launch("steps.rotate_pairs", k.Elem(), q.flat(k.Dst.Len), k, k.Dst.Len, k.Cos.Len/k.Pairs)
}

func (q *queue) appendSteps(k kernel.Append) {
	rows := k.Batch * k.Steps
	q.launch("steps.append_steps", k.Elem(), q.flat(rows*k.Heads*k.Depth), k, k.Capacity(), k.Src.Len/rows)
}
