package graph

import (
	"hash/maphash"
	"math"
	"reflect"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/nn/nn/internal/dtype"
)

// Digest has a hash of each step's op, attributes and constants. It is sorted, since the order of a graph
// may be that of a Go map.
type Digest []uint64

var digestSeed = maphash.MakeSeed()

// DigestOf returns the digest of steps.
func DigestOf(steps []*Step) Digest {
	d := make(Digest, len(steps))
	for i, s := range steps {
		d[i] = s.hash()
	}
	slices.Sort(d)
	return d
}

// FirstNew returns the first of steps that d does not have, or not so often, or else nil.
func (d Digest) FirstNew(steps []*Step) *Step {
	left := make(map[uint64]int, len(d))
	for _, h := range d {
		left[h]++
	}
	for _, s := range steps {
		h := s.hash()
		if left[h] == 0 {
			return s
		}
		left[h]--
	}
	return nil
}

func (s *Step) hash() uint64 {
	var h maphash.Hash
	h.SetSeed(digestSeed)
	h.WriteString(s.Op.Name())
	if fixed, isConstant := s.Op.(ConstantOp); isConstant && dtype.IsPlain(fixed.Value.Dtype) {
		h.Write(fixed.Value.Buffer.Bytes())
	} else if s.Stock == nil && !s.HostOnly { // the others hold their makers' own structs
		hashAttributes(&h, reflect.ValueOf(s.Op))
	}
	for _, n := range s.In {
		if n == nil || n.Op() != nil {
			continue
		}
		if bound, isScalar := n.Value().(gorgonia.Scalar); isScalar {
			hashAttributes(&h, reflect.ValueOf(bound.Data()))
		}
	}
	return h.Sum64()
}

// hashAttributes follows no pointers.
func hashAttributes(h *maphash.Hash, v reflect.Value) {
	switch kind := v.Kind(); {
	case v.CanInt():
		maphash.WriteComparable(h, v.Int())
	case v.CanUint() && kind != reflect.Uintptr:
		maphash.WriteComparable(h, v.Uint())
	case v.CanFloat():
		maphash.WriteComparable(h, math.Float64bits(v.Float()))
	case kind == reflect.Bool:
		maphash.WriteComparable(h, v.Bool())
	case kind == reflect.Struct:
		for i := range v.NumField() {
			hashAttributes(h, v.Field(i))
		}
	case kind == reflect.Slice || kind == reflect.Array:
		for i := range v.Len() {
			hashAttributes(h, v.Index(i))
		}
	}
}
