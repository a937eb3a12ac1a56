package data

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/nn/nn/internal/fail"
)

// Epoch is one pass over a dataset, for one goroutine:
//
//	e := loader.Epoch()
//	defer e.Close()
//	for e.Next() {
//		use(e.Batch())
//	}
//	return e.Err()
type Epoch struct {
	loader  *Loader
	dataset Dataset
	order   *order
	number  int
	size    int // of a full batch, or of this shard's part of one

	begun, sharded bool

	started, taken int // batches, counted from the start of the whole epoch
	ahead          []*fetch
	current        *batch
	reuse          bool
	closed         atomic.Bool
	err            error
}

// fetch is a batch that a goroutine is gathering.
type fetch struct {
	batch *batch
	err   error
	done  chan struct{}
}

// Number returns which of the loader's epochs this is, from 0.
func (e *Epoch) Number() int { return e.number }

// Position returns how many of the epoch's batches lie behind, the current one included.
func (e *Epoch) Position() int { return e.taken }

// Reuse has each later call of Next overwrite the batch before, which saves allocating.
// It returns e.
func (e *Epoch) Reuse() *Epoch {
	e.reuse = true
	return e
}

// Next moves to the next batch. It returns false at the end, and after an error.
func (e *Epoch) Next() bool {
	spare := e.current
	e.begun = true
	if e.current = nil; e.err != nil || e.taken == e.loader.Len() {
		return false
	}
	if e.closed.Load() {
		e.err = fmt.Errorf("loader: the epoch was closed after batch %d of %d", e.taken, e.loader.Len())
		return false
	}
	if spare == nil || !e.reuse {
		spare = new(batch)
	}
	if e.loader.prefetch == 0 {
		e.err = e.gather(spare, e.taken)
	} else {
		for len(e.ahead) <= e.loader.prefetch && e.started < e.loader.Len() {
			e.startFetch(spare)
			spare = new(batch)
		}
		first := e.ahead[0]
		<-first.done
		spare, e.err, e.ahead = first.batch, first.err, e.ahead[1:]
	}
	if e.err != nil {
		e.err = fmt.Errorf("loader: batch %d: %w", e.taken, e.err)
		e.Close()
		return false
	}
	e.current = spare
	e.taken++
	return true
}

var errExited = errors.New("the dataset or a transform called runtime.Goexit")

// startFetch gathers one batch on a goroutine of its own, after the one before it of the same worker. No
// goroutine waits for the reader, so an epoch that is dropped leaves none behind.
func (e *Epoch) startFetch(into *batch) {
	var before *fetch
	if at := len(e.ahead) - e.loader.workers; at >= 0 {
		before = e.ahead[at]
	}
	f, i := &fetch{batch: into, done: make(chan struct{})}, e.started
	e.ahead, e.started = append(e.ahead, f), i+1
	go func() {
		defer close(f.done)
		if before != nil {
			<-before.done
			f.err = before.err
		}
		e.loader.fetching <- struct{}{}
		defer func() { <-e.loader.fetching }()
		if f.err == nil && !e.closed.Load() {
			f.err = errExited // unless gather returns
			f.err = e.gather(into, i)
		}
	}()
}

func (e *Epoch) gather(into *batch, i int) (err error) {
	defer fail.Recover(&err)
	into.reset()
	from, to := i*e.size, min((i+1)*e.size, len(e.order.samples))
	if e.sharded && i == e.loader.Len()-1 { // a part of a short batch may be larger than that of a full one
		to = len(e.order.samples)
	}
	if from < to {
		fill(e.dataset, into, selection{e.order, from, to})
	}
	return nil
}

// Batch returns the current batch, or nil if Next has not just returned true.
func (e *Epoch) Batch() []Value {
	if e.current == nil {
		return nil
	}
	return e.current.values
}

// Err returns the error that ended the epoch, if any.
func (e *Epoch) Err() error { return e.err }

// Close ends the epoch, so that asking for a batch that is left is an error.
// Once it returns, prefetching no longer calls the dataset.
func (e *Epoch) Close() {
	e.closed.Store(true)
	for _, f := range e.ahead {
		<-f.done
	}
	e.ahead = nil
}
