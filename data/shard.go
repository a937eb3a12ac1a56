package data

import (
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/kernel"
)

// Shard keeps one of count nearly equal parts of each batch, numbered from 0, so that count equal
// loaders see each sample once between them. A part may be empty, and is then a batch of no arrays.
// A short last batch is cut into parts of at least two samples, which batch normalisation needs.
// It must come before Next, and returns e.
func (e *Epoch) Shard(part, count int) *Epoch {
	if e.err != nil || e.loader.Len() == 0 {
		return e
	}
	if part < 0 || part >= count || e.begun {
		e.err = fmt.Errorf("loader: cannot take part %d of %d; want one from 0, once and before Next", part, count)
		e.Close()
		return e
	}
	if e.begun = true; count == 1 {
		return e
	}
	from, to := pool.Span(e.loader.size, count, part)
	e.order = e.order.with(e.loader.partOf(e.order.samples, part, count), e.loader.partOf(e.order.draws, part, count))
	e.size, e.sharded = to-from, true
	return e
}

// partOf returns one of count parts of each batch of an epoch.
func (l *Loader) partOf(all []int, part, count int) (kept []int) {
	for batch := range slices.Chunk(all[:min(len(all), l.Len()*l.size)], l.size) {
		parts := count
		if len(batch) < l.size {
			parts = min(count, max(1, len(batch)/2))
		}
		if part < parts {
			from, to := pool.Span(len(batch), parts, part)
			kept = append(kept, batch[from:to]...)
		}
	}
	return kept
}

// String describes the batches still to come, with a checksum of their order.
func (e *Epoch) String() string {
	if e.order == nil {
		return "no samples"
	}
	return fmt.Sprintf("%d samples in order %08x, at batch %d of %d with %d each",
		len(e.order.samples), crc32.ChecksumIEEE(kernel.HostBuffer(e.order.samples).Bytes()), e.taken, e.loader.Len(), e.size)
}
