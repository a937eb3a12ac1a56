//go:build gpu

package cuda

import "github.com/nn/nn/internal/kernel"

func init() { implement(floats, (*queue).uniform) }

func (q *queue) uniform(k kernel.Uniform) {
	q.launch("random.uniform", k.Elem(), q.flat(k.Y.Len), k.Y, k.Y.Len, k.Key, k.Salt)
}
