//go:build gpu

package cuda

import "github.com/nn/nn/internal/kernel"

func init() {
	implementations = append(implementations, func(q *queue) {
		for _, dt := range floats {
			kernel.ComposeConvPool(q.backend, dt)
			kernel.ComposeConvPool(q.inJob, dt)
		}
	})
}
