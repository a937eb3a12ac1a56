package convolve

import (
	"sync/atomic"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/kernel"
)

// job is one call of a kernel.
type job[T kernel.Float] struct {
	*plan[T]
	src, dst, w, bias []T // for a weight gradient, w and bias are the results
	// With pooling, dst and choice have an element for each square. whole, if it is there, gets
	// the gradient before pooling.
	choice, whole []T
	fn            kernel.Activation
	panels        []T         // of all bundles, if they were packed beforehand
	shares        []T         // the gradients of w and bias from each shard but the first
	unmended      atomic.Bool // whether a task gave up on the zeros of a weight gradient

	// For weights in bfloat16: the memory of w, or else what stands for it.
	loan    pool.Loan[T]
	widened func() []T
}

// produceTask runs one task of the forward pass or of the input gradient.
func (j *job[T]) produceTask(s *scratch[T], t task) {
	m := j.base()
	if j.panels != nil {
		s.panels = j.panels[(t.band*j.bundles+t.firstBundle)*s.panelSize:]
	}
	for member := range m.teamSize {
		clear(s.outOf(member)[len(s.out)-m.gaps:])
	}
	for i := range t.bundles {
		c := m.bundle(t.band, t.firstBundle+i)
		if j.panels == nil {
			j.pack(s, s.panel(i), j.w, c)
		}
		if j.bias != nil {
			for l := range c.count {
				s.bias(i)[l] = j.bias[c.first+l*c.step]
			}
		}
	}
	j.begin(s, t)
	for n, next := t.firstBox, j.box(t.firstBox); n < t.endBox; n++ {
		s.box = next
		j.advance(&next)
		j.load(s, j.src, t.band, &s.box)
		for u := range m.teams(t.bundles) {
			j.aim(s, t, u, &next)
			j.produce(s, u)
			for i := u.first; i < u.first+u.size; i++ {
				c := m.bundle(t.band, t.firstBundle+i)
				if s.out = s.outOf(i - u.first); m.gaps > 0 && (j.bias != nil || j.fn != kernel.Identity) {
					vec.CopyRows(s.out[len(s.out)-m.gaps:], m.width, s.bias(i), 0, m.gaps/m.width, m.width)
				}
				j.mend(j, s, t.band, s.panel(i), s.bias(i), c)
				j.storeBox(s, c)
			}
		}
	}
}

// aim is for the planar method. It notes where the next box starts, and finds this one in dst if it is computed in place.
func (j *job[T]) aim(s *scratch[T], t task, u team, next *box) {
	m := j.base()
	if m.width > 1 {
		return
	}
	c := m.bundle(t.band, t.firstBundle+u.first)
	s.ahead[0] = &m.planes(j.src, next, 0, t.band, 0)[m.window.start(next)]
	s.ahead[1] = &j.dst[m.frame.start(next, c.first)]
	if m.inPlace {
		s.out = j.dst[m.frame.start(&s.box, c.first):][:s.box.size.volume()]
		s.outs = s.out
	}
}

// storeBox finishes what produce left in s.out.
func (j *job[T]) storeBox(s *scratch[T], c bundle) {
	m := j.base()
	f, result := m.frame, s.out
	if q := j.squares; q != nil {
		f, result = q.frame, s.best
		m.MaxOfSquares(s.best, s.choice, s.out, q.down, q.corners)
		if j.choice != nil {
			move(f, &s.box, c, s.choice, j.choice, m.store)
		}
	}
	vec.Activate(j.fn, result, result)
	if !m.inPlace {
		move(f, &s.box, c, result, j.dst, m.store)
	}
}

// fetchBox puts the gradient of a box in s.out.
func (j *job[T]) fetchBox(s *scratch[T], c bundle) {
	m, q := j.base(), j.squares
	if m.inPlace {
		return
	}
	if q == nil {
		move(m.frame, &s.box, c, s.out, j.dst, m.fetch)
		return
	}
	move(q.frame, &s.box, c, s.best, j.dst, m.fetch)
	move(q.frame, &s.box, c, s.choice, j.choice, m.fetch)
	m.FillSquares(s.best, s.choice, s.out, q.down, q.corners)
	if j.whole != nil {
		move(m.frame, &s.box, c, s.out, j.whole, m.store)
	}
}

// gradTask runs one task of the weight gradient.
func (j *job[T]) gradTask(s *scratch[T], t task) {
	m := j.base()
	j.begin(s, t)
	var filled extent // the part of s.out that need not be zero
	for n, next := t.firstBox, j.box(t.firstBox); n < t.endBox; n++ {
		s.box = next
		j.advance(&next)
		if size := (extent{s.box.size[0], m.frame.clip(&s.box, 0), m.frame.clip(&s.box, 1), m.frame.clip(&s.box, 2)}); size != filled && !m.inPlace {
			filled = size
			clear(s.outs)
			clear(s.best)
		}
		j.load(s, j.src, t.band, &s.box)
		for u := range m.teams(t.bundles) {
			j.aim(s, t, u, &next)
			for i := u.first; i < u.first+u.size; i++ {
				s.out = s.outOf(i - u.first)
				if j.fetchBox(s, m.bundle(t.band, t.firstBundle+i)); j.bias != nil {
					m.Sum(s.bias(i), s.out)
				}
			}
			j.accumulate(s, u)
		}
	}
	dw, dbias := j.share(t.shard)
	for i := range t.bundles {
		c := m.bundle(t.band, t.firstBundle+i)
		j.unpack(s, dw, s.panel(i), c)
		j.mendGrad(j, s, t, dw, s.panel(i), c)
		if j.bias == nil {
			continue
		}
		if m.width == 1 { // so the lanes hold cells
			s.bias(i)[0] = vec.Sum(s.bias(i))
		}
		for l := range c.count {
			dbias[c.first+l*c.step] = s.bias(i)[l]
		}
	}
}

// unpoolTask is gradTask for when only whole is wanted.
func (j *job[T]) unpoolTask(s *scratch[T], t task) {
	for n := t.firstBox; n < t.endBox; n++ {
		s.box = j.box(n)
		for i := range t.bundles {
			j.fetchBox(s, j.base().bundle(t.band, t.firstBundle+i))
		}
	}
}

// share returns where a shard puts its part of the gradients.
func (j *job[T]) share(shard int) (dw, dbias []T) {
	if shard == 0 {
		return j.w, j.bias
	}
	both := j.shares[(shard-1)*(len(j.w)+len(j.bias)):]
	return both[:len(j.w)], both[len(j.w):][:len(j.bias)]
}

func (j *job[T]) addShares() {
	stride := len(j.w) + len(j.bias)
	pool.For(len(j.w), sumGrain/j.shards, func(from, to int) {
		vec.AddColumnSums(j.w[from:to], j.shares[from:], j.shards-1, stride)
	})
	vec.AddColumnSums(j.bias, j.shares[len(j.w):], j.shards-1, stride)
}
