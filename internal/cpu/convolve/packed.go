package convolve

import (
	"github.com/nn/nn/internal/cpu/lines"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/kernel"
)

// maxExpanded is the most lines that transformed filters are kept in. More would come from main
// memory no sooner than they are made from the weights, which are several times smaller.
const maxExpanded = 20 << 20 / lines.Bytes

// packing is all that the layout of the panels depends on.
type packing struct {
	kernel.ConvGeometry  // without the batch and the sizes of the planes
	backward             bool
	width, down, across  int
	acrossGroups, rounds bool
}

// packOnce returns the panel of each bundle in turn, for weights that never change.
func (k *Kernels[T]) packOnce(j *job[T], g kernel.ConvGeometry, w kernel.Buffer) []T {
	m := j.base()
	g.Batch, g.In, g.Out, g.PadEnd = 0, kernel.Spatial{}, kernel.Spatial{}, kernel.Spatial{}
	key := packing{ConvGeometry: g, backward: j.backward, width: m.width, acrossGroups: m.acrossGroups, rounds: m.rounds}
	if method, ok := j.method.(*winograd[T]); ok {
		key.down, key.across = method.down.Data.In, method.across.Data.In
	}
	return kernel.Derived(w, key, func() []T {
		n := j.bands * j.bundles * m.needs.panel
		panels, filters := pool.New[T](n), j.filters()
		k.run(j, func(j *job[T], s *scratch[T], t task) {
			for i := t.firstBundle; t.shard == 0 && i < t.firstBundle+t.bundles; i++ {
				j.pack(s, panels[(t.band*j.bundles+i)*m.needs.panel:], filters, m.bundle(t.band, i))
			}
		})
		return panels
	})
}
