package onehot

import (
	"reflect"
	"slices"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// nested walks slices and arrays nested to any rank, and finds their shape.
type nested struct {
	// row consumes v if it is one element or a flat run of them. It returns the length of
	// the run, single for one element, or deeper if v is neither.
	row  func(v reflect.Value) int
	want string // what the elements should be, for errors

	shape []int
	ended bool // whether an element has been seen, which fixes the rank
}

const (
	single = -1
	deeper = -2
)

// shapeOf hands the elements of data to row, in order, and returns their shape.
func (n nested) shapeOf(data any) []int {
	n.walk(reflect.ValueOf(data), 0)
	return n.shape
}

func (n *nested) walk(v reflect.Value, axis int) {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if !v.IsValid() {
		fail.With("got nil, want %s", n.want)
	}
	switch length := n.row(v); {
	case length == single:
		n.end(axis)
	case length != deeper:
		n.enter(axis, length)
		n.end(axis + 1)
	case isList(v):
		n.enter(axis, v.Len())
		if v.Len() == 0 {
			n.end(axis + 1)
		}
		for i := range v.Len() {
			n.walk(v.Index(i), axis+1)
		}
	default:
		fail.Type.With("got a %v, want %s", v.Type(), n.want)
	}
}

// grown makes room for a row. It doubles, where append would copy a long slice many times over.
func grown[E any](flat []E, row int) []E {
	if cap(flat)-len(flat) >= row {
		return flat
	}
	return slices.Grow(flat, len(flat)+row)
}

func isList(v reflect.Value) bool { return v.Kind() == reflect.Slice || v.Kind() == reflect.Array }

func (n *nested) enter(axis, length int) {
	switch {
	case axis == kernel.MaxRank:
		fail.Shape.With("the data is nested more than %d deep, which is the limit", kernel.MaxRank)
	case axis < len(n.shape) && n.shape[axis] != length:
		fail.Shape.With("the data is ragged: axis %d has lengths %d and %d", axis, n.shape[axis], length)
	case axis == len(n.shape) && !n.ended:
		n.shape = append(n.shape, length)
	}
	if axis == len(n.shape) {
		n.end(axis + 1)
	}
}

func (n *nested) end(rank int) {
	if n.ended = true; rank != len(n.shape) {
		fail.Shape.With("the data is ragged: it is nested %d deep in one place and %d in another", len(n.shape), rank)
	}
}
