package engine

import (
	"container/list"
	"encoding/binary"
	"errors"
	"math"
	"reflect"
	"sync"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
)

// A model keeps its latest plans while they fit any of these limits.
var planLimits = [...]struct{ plans, bytes int }{
	{math.MaxInt, 16 << 20},
	{1024, 256 << 20}, // a deep network at every length
	{4, math.MaxInt},  // training and validation, each with a short last batch
}

// planCache keeps the plans that were used last. Callers that want the same new plan share one compile.
type planCache struct {
	sync.Mutex
	entries map[planKey]*planEntry
	recent  list.List // of the finished entries, newest first
	bytes   int
}

type planKey struct {
	owner  any
	inputs string
}

type planEntry struct {
	key      planKey
	position *list.Element // nil until it is compiled
	done     chan struct{}
	compiled *Compiled
	err      error
}

// Plan returns the plan of owner for the specs of in, and whatever else variant encodes.
func (m *Model) Plan(owner any, in []array.Array, variant string, compile func() *Compiled) *Compiled {
	m.followSettings()
	signature := binary.AppendUvarint(make([]byte, 0, 128), uint64(len(variant)))
	signature = append(signature, variant...)
	for _, a := range in {
		signature = binary.AppendUvarint(signature, uint64(reflect.ValueOf(a.Dtype.Type).Pointer()))
		signature = append(binary.AppendUvarint(signature, uint64(a.Classes)), byte(a.Rank()))
		for _, d := range a.Shape {
			signature = binary.AppendUvarint(signature, uint64(d))
		}
	}
	for { // a plan that was steered by other values leads on to a longer key
		c := m.plans.find(owner, signature)
		if c == nil {
			refuseWhileTracing()
			c = m.plans.await(planKey{owner, string(signature)}, func() *Compiled {
				m.recheckLatest()
				return compile()
			})
		}
		if c.suits(in) {
			m.recheck(c, in)
			return c
		}
		signature = c.steering(signature, in)
	}
}

func (c *planCache) find(owner any, signature []byte) *Compiled {
	c.Lock()
	defer c.Unlock()
	e := c.entries[planKey{owner, string(signature)}]
	if e == nil || e.position == nil {
		return nil
	}
	c.recent.MoveToFront(e.position)
	return e.compiled
}

// await compiles the plan, unless another goroutine has begun to.
func (c *planCache) await(key planKey, compile func() *Compiled) *Compiled {
	c.Lock()
	e, begun := c.entries[key]
	if !begun {
		if c.entries == nil {
			c.entries = map[planKey]*planEntry{}
		}
		e = &planEntry{key: key, done: make(chan struct{}), err: errAbandoned}
		c.entries[key] = e
	}
	c.Unlock()
	if !begun {
		c.fill(e, compile)
	}
	<-e.done
	return fail.Must(e.compiled, e.err)
}

var errAbandoned = errors.New("the goroutine that was building this graph has exited")

func (c *planCache) fill(e *planEntry, compile func() *Compiled) {
	defer c.finish(e) // also after runtime.Goexit
	e.err = fail.Try(func() { e.compiled = compile() })
}

func (c *planCache) finish(e *planEntry) {
	defer close(e.done)
	c.Lock()
	defer c.Unlock()
	if c.entries[e.key] != e { // the cache was cleared meanwhile
		return
	}
	if e.err != nil {
		delete(c.entries, e.key)
		return
	}
	e.position = c.recent.PushFront(e)
	c.bytes += e.compiled.Plan.Bytes()
	for !c.fits() {
		old := c.recent.Remove(c.recent.Back()).(*planEntry)
		delete(c.entries, old.key)
		c.bytes -= old.compiled.Plan.Bytes()
	}
}

func (c *planCache) fits() bool {
	for _, limit := range planLimits {
		if c.recent.Len() <= limit.plans && c.bytes <= limit.bytes {
			return true
		}
	}
	return false
}

func (c *planCache) clear() {
	c.Lock()
	defer c.Unlock()
	c.entries, c.bytes = nil, 0
	c.recent.Init()
}
