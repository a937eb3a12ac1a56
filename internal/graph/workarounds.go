package graph

import (
	"fmt"
	"reflect"
	"slices"
	"sync"
	"unsafe"
	"weak"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/fail"
)

// This file has what reaches into Gorgonia, or works against it.

// field is the offset of an unexported field of type T in the struct S.
type field[S, T any] struct {
	offset  uintptr
	missing error // in another version of Gorgonia
}

func fieldOf[S, T any](name string) field[S, T] {
	f, found := reflect.TypeFor[S]().FieldByName(name)
	if !found || f.Type != reflect.TypeFor[T]() {
		const advice = "nn needs gorgonia.org/gorgonia v0.9.18; in the version that go.mod selects, %v has no field %s %v"
		return field[S, T]{missing: fmt.Errorf(advice, reflect.TypeFor[S](), name, reflect.TypeFor[T]())}
	}
	return field[S, T]{offset: f.Offset}
}

func (f field[S, T]) in(s *S) *T {
	fail.Check(f.missing)
	return (*T)(unsafe.Add(unsafe.Pointer(s), f.offset))
}

var (
	positionsByID = fieldOf[gorgonia.ExprGraph, map[int64]int]("byID")
	nodesByHash   = fieldOf[gorgonia.ExprGraph, map[uint32]*Node]("byHash")
	nextID        = fieldOf[gorgonia.ExprGraph, uint]("counter")
	leaves        = fieldOf[gorgonia.ExprGraph, gorgonia.Nodes]("leaves")
	readersOf     = fieldOf[gorgonia.ExprGraph, map[*Node]gorgonia.Nodes]("to")
	nodeOp        = fieldOf[Node, gorgonia.Op]("op")
	nodeShape     = fieldOf[Node, tensor.Shape]("shape")
	nodeHashed    = fieldOf[Node, bool]("hashed")
	nodeHash      = fieldOf[Node, uint32]("hash")
	nodeGradient  = fieldOf[Node, *Node]("deriv")
)

// addNode adds a node that merges with no other. It spares Gorgonia two slow steps: hashing the node
// by printing it, and searching the whole graph for its position, which makes building quadratic.
func addNode(g *gorgonia.ExprGraph, s array.Spec, set func(*Node)) *Node {
	(*positionsByID.in(g))[int64(*nextID.in(g))] = len(g.AllNodes())
	return gorgonia.NewUniqueNode(func(n *Node) {
		gorgonia.In(g)(n)
		gorgonia.WithType(nodeType(s))(n)
		set(n)
		*nodeShape.in(n), *nodeHash.in(n), *nodeHashed.in(n) = slices.Clone(s.Shape), unusedHash(g), true
	})
}

func unusedHash(g *gorgonia.ExprGraph) uint32 {
	for {
		hash := uint32(serial.Add(1))
		if _, taken := (*nodesByHash.in(g))[hash]; !taken {
			return hash
		}
	}
}

// sharedSpec is SpecOf without a copy of the shape, which Gorgonia would take from a pool.
func sharedSpec(n *Node) array.Spec {
	if n == nil {
		return array.Spec{}
	}
	return array.Spec{Dtype: n.Dtype(), Shape: *nodeShape.in(n)}
}

// anchor gives n a reader that never runs. gorgonia.Grad removes nodes without any edge,
// which muddles the numbers of the others.
func anchor(n *Node) { Identity(n).Op().(*adapter).spare = true }

// forgetGradient has a running gorgonia.Grad differentiate n, which it passes over if an earlier call has.
func forgetGradient(n *Node) { *nodeGradient.in(n) = nil }

// distinct is the last graph found free of collisions, so that its other ops need not look.
var distinct struct {
	sync.Mutex
	graph weak.Pointer[gorgonia.ExprGraph]
	nodes int
}

// checkHashes refuses a graph in which a TapeMachine would take one node for another.
func checkHashes(g *gorgonia.ExprGraph) error {
	distinct.Lock()
	defer distinct.Unlock()
	all := g.AllNodes()
	if distinct.graph.Value() == g && distinct.nodes == len(all) {
		return nil
	}
	seen := make(map[uint32]*Node, len(all))
	for _, n := range all {
		if other := seen[n.Hashcode()]; other != nil && other != n {
			return fmt.Errorf("nodes %s and %s have the same hash %#x, so Gorgonia would compute one for both; "+
				"rename an input and build the graph again", other.Name(), n.Name(), n.Hashcode())
		}
		seen[n.Hashcode()] = n
	}
	distinct.graph, distinct.nodes = weak.Make(g), len(all)
	return nil
}

// protect keeps the value of n from its stock readers. On a TapeMachine, the last reader of a node
// writes its result there, or returns a view that a later op writes to.
func protect(n *Node) {
	for readers := n.Graph().To(n.ID()); readers.Next(); {
		reader := readers.Node().(*Node)
		switch op := reader.Op().(type) {
		case *adapter, *part, emptyResult, gorgonia.Iop, gorgonia.TrainModeOp: // none writes to an input
		default:
			isStatement := op.Arity() == 0
			if !isStatement && isEmpty(reader) {
				*nodeOp.in(reader) = emptyResult{ownResult{op}, SpecOf(reader)}
				protect(reader)
			} else if op.ReturnsPtr() && !op.CallsExtern() && !isStatement {
				*nodeOp.in(reader) = ownResult{op}
			}
		}
	}
}

// ownResult is a stock op whose result shares no memory with its inputs.
type ownResult struct{ gorgonia.Op }

func (ownResult) ReturnsPtr() bool     { return false }
func (ownResult) OverwritesInput() int { return -1 }

func (op ownResult) Do(inputs ...gorgonia.Value) (gorgonia.Value, error) {
	result, err := op.Op.Do(inputs...)
	if err != nil {
		return nil, err
	}
	for _, in := range inputs {
		if at := result.Uintptr(); in.Uintptr() <= at && at < in.Uintptr()+in.MemSize() {
			return gorgonia.CloneValue(result)
		}
	}
	return result, nil
}

func (op ownResult) DiffWRT(inputs int) []bool {
	if sd, ok := op.Op.(gorgonia.SDOp); ok {
		return sd.DiffWRT(inputs)
	}
	return slices.Repeat([]bool{true}, inputs) // so that SymDiff refuses
}

func (op ownResult) SymDiff(inputs gorgonia.Nodes, output, grad *Node) (gorgonia.Nodes, error) {
	if sd, ok := op.Op.(gorgonia.SDOp); ok {
		return sd.SymDiff(inputs, output, grad)
	}
	return nil, fmt.Errorf("%v has no gradient", op)
}

// emptyResult is a stock op that has nothing to compute. Many would panic, among them the sum of two gradients.
type emptyResult struct {
	ownResult
	spec array.Spec
}

func (op emptyResult) Do(...gorgonia.Value) (gorgonia.Value, error) {
	a, err := array.New(array.Host, op.spec)
	if err != nil {
		return nil, err
	}
	return Value(a), nil
}

// isRandom reports whether n is one of Gorgonia's random nodes, or its dropout.
func isRandom(n *Node) bool {
	t := reflect.TypeOf(n.Op())
	return t != nil && (t.String() == "gorgonia.randomOp" || t.String() == "*gorgonia.dropoutOp")
}

// SeparateRandom keeps the next stock random node of g from merging with an earlier one, as any two of one
// shape would. It gives new hashes to those added since our last op, and to the stock ops after them,
// whose hashes came from theirs.
func SeparateRandom(g *gorgonia.ExprGraph) {
	all := g.AllNodes()
	first := len(all)
	for i := len(all) - 1; i >= 0 && OwnStep(all[i]) == nil; i-- {
		if isRandom(all[i]) {
			first = i
		}
	}
	byHash := *nodesByHash.in(g)
	for _, n := range all[first:] {
		if _, constant := n.Op().(gorgonia.Valuer); constant || n.Op() == nil {
			continue
		}
		if byHash[n.Hashcode()] == n {
			delete(byHash, n.Hashcode())
		}
		hash := unusedHash(g)
		*nodeHash.in(n), byHash[hash] = hash, n
	}
}

// RefuseMergedRandom fails if a stock random node of g was made twice with no SeparateRandom between.
// Gorgonia returns the first again, and lists it twice among the leaves, or among the readers of its input.
func RefuseMergedRandom(g *gorgonia.ExprGraph) {
	var seen []*Node
	for _, n := range *leaves.in(g) {
		if !isRandom(n) {
			continue
		}
		if slices.Contains(seen, n) {
			fail.With("Gorgonia made one node of two random ones of shape %v, so they would be equal; "+
				"pass each call its own s.Graph()", SpecOf(n).Shape)
		}
		seen = append(seen, n)
	}
	for _, readers := range *readersOf.in(g) {
		for i, reader := range readers {
			if OwnStep(reader) == nil && isRandom(reader) && slices.Contains(readers[:i], reader) {
				fail.With("Gorgonia made one node of two dropouts of one input, so they would be equal; use op.Dropout")
			}
		}
	}
}
