package engine

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
)

// weightLock guards the values of the parameters that one model made.
type weightLock struct {
	sync.RWMutex
	order uint64
}

var weightLocksMade atomic.Uint64

func newWeightLock() *weightLock { return &weightLock{order: weightLocksMade.Add(1)} }

// weightLocks is sorted, so that models that share parameters cannot deadlock.
type weightLocks []*weightLock

func (l weightLocks) with(lock *weightLock) weightLocks {
	at, found := slices.BinarySearchFunc(l, lock, func(a, b *weightLock) int { return cmp.Compare(a.order, b.order) })
	if found {
		return l
	}
	return slices.Insert(l, at, lock)
}

func (l weightLocks) each(do func(*weightLock)) {
	for _, lock := range l {
		do(lock)
	}
}

// Read calls f while nothing changes the parameters.
func (m *Model) Read(f func()) {
	m.weights.each((*weightLock).RLock)
	defer m.weights.each((*weightLock).RUnlock)
	f()
}

// Write calls f while nothing else reads or changes the parameters.
func (m *Model) Write(f func()) {
	m.weights.each((*weightLock).Lock)
	defer m.weights.each((*weightLock).Unlock)
	f()
}

// Change calls f while no other run changes the model. Predictions go on, except within Write.
func (m *Model) Change(f func()) {
	if !m.changing.TryLock() {
		refuseWhileTracing()
		m.changing.Lock()
	}
	defer m.changing.Unlock()
	f()
}
