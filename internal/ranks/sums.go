package ranks

import (
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

const (
	// A bucket of less than smallBucket bytes costs mostly latency, and joins the next.
	smallBucket = 64 << 10
	// A bucket is full at fullBucket bytes or a fullShare of them all, whichever is more.
	// There are then at most a dozen, for which a GPU can keep recordings.
	fullBucket = 1 << 20
	fullShare  = 6
)

// Sums replaces arrays by their sums over the ranks, a bucket of neighbours at a time.
// A group has one under way at a time.
type Sums struct {
	// Factor scales this rank's values. It starts as 1.
	Factor float64

	group   *Group
	on      *kernel.Backend
	arrays  []kernel.Buffer
	buckets []bucket
	sent    int
}

type bucket struct {
	from, to int // in the arrays
	memory   kernel.Pinned
	floats   kernel.Buffer // in that memory
}

// Sums lays out arrays of one float type, which have the same lengths on every rank. It reads none yet.
func (g *Group) Sums(on *kernel.Backend, arrays []kernel.Buffer) *Sums {
	s, total := &Sums{Factor: 1, group: g, on: on, arrays: arrays}, 0
	for _, a := range arrays {
		total += a.Size()
	}
	full, from, bytes := max(fullBucket, total/fullShare), 0, 0
	for i, a := range arrays {
		if bytes += a.Size(); i+1 < len(arrays) && (bytes < smallBucket || bytes+arrays[i+1].Size() <= full) {
			continue
		}
		memory := g.stage(on, len(s.buckets), bytes)
		s.buckets = append(s.buckets, bucket{from, i + 1, memory, kernel.HostBuffer(memory.Bytes()).View(0, a.Dtype, bytes/int(a.Dtype.Size()))})
		from, bytes = i+1, 0
	}
	return s
}

// stage returns the memory of a bucket, which later sums use again.
func (g *Group) stage(on *kernel.Backend, bucket, bytes int) kernel.Pinned {
	if bucket == len(g.staging[on]) {
		g.staging[on] = append(g.staging[on], hostMemory(nil))
	}
	memory := &g.staging[on][bucket]
	if had := len((*memory).Bytes()); had < bytes {
		bytes = max(bytes, had+had/2) // the device or the transport keeps the old memory
		if device, ok := on.Memory.(kernel.Pinner); ok {
			*memory = fail.Must(device.Pin(bytes))
		} else {
			*memory = hostMemory(fail.Must(on.Alloc(dtype.Of[byte](), bytes)).Bytes())
		}
	}
	return *memory
}

// hostMemory is the CPU's kernel.Pinned, whose copies are made at once.
type hostMemory []byte

func (m hostMemory) Bytes() []byte                      { return m }
func (m hostMemory) Queue(dst, src kernel.Buffer) error { return array.Host.Upload(dst, src) }
func (m hostMemory) Wait() error                        { return nil }

// Next returns the last array of the next bucket to send, or -1 if there is none.
func (s *Sums) Next() int {
	if s.sent == len(s.buckets) {
		return -1
	}
	return s.buckets[s.sent].to - 1
}

// Send takes the values of the next bucket. On a device it only queues that, so that the caller can
// queue the rest of its work, which then runs while [Sums.Finish] sends each bucket as it arrives.
func (s *Sums) Send() {
	b := s.buckets[s.sent]
	s.eachPart(b, func(part, a kernel.Buffer) error { return b.memory.Queue(part, a) })
	if s.sent++; s.on.OnHost {
		s.start(b)
	}
}

func (s *Sums) eachPart(b bucket, do func(part, a kernel.Buffer) error) {
	at := 0
	for _, a := range s.arrays[b.from:b.to] {
		fail.Check(do(b.floats.Slice(at, at+a.Len), a))
		at += a.Len
	}
}

func (s *Sums) start(b bucket) {
	fail.Check(b.memory.Wait())
	if s.Factor != 1 {
		factor := fail.Must(array.FromFloats(array.Spec{Dtype: b.floats.Dtype}, []float64{s.Factor}))
		fail.Check(kernel.Run(array.Host, kernel.Binary{Fn: kernel.Mul, Dst: b.floats, A: b.floats, B: factor.Buffer,
			Shape: []int{b.floats.Len}, AStrides: []int{1}, BStrides: []int{0}}))
	}
	s.group.check(s.group.transport.StartSum(b.floats))
}

// Finish sends the remaining buckets, and writes the sums to the arrays.
func (s *Sums) Finish() {
	for s.Next() >= 0 {
		s.Send()
	}
	if !s.on.OnHost {
		for _, b := range s.buckets {
			s.start(b)
		}
	}
	s.group.check(s.group.transport.Wait())
	for _, b := range s.buckets {
		s.eachPart(b, func(part, a kernel.Buffer) error { return b.memory.Queue(a, part) })
	}
}
