package onnxexport

import (
	"fmt"
	"hash/maphash"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/onnxpb"
)

// Job is what to export.
type Job struct {
	Program *engine.Program
	Samples []array.Array // on the host
	Fixed   []Axis
	// Names, where they are given. An axis that has one is dynamic, or the export fails, unless the name is a hint.
	Inputs, Outputs []string
	Axes, AxisHints map[Axis]string
	// Load returns the function that runs a file.
	Load func(file []byte) func(inputs []array.Array) []array.Array
}

type exporter struct {
	Job
	sample, usual []array.Spec
	dimensions    []dimension
	probes        []*probe
	fetches       map[string]func() array.Array
	weights       map[string]array.Array // a snapshot, on the host
	constants     map[uint64]array.Array // the long ones, which drafts share
}

// probe is the draft for one size.
type probe struct {
	*draft
	fingerprint uint64
	varied      int  // the one dimension whose length is not the usual one, or -1
	short       bool // ops take special ways at short lengths
}

// Export returns the model's file. Its initialisers hold copies of the weights.
func Export(job Job) *onnxpb.Model {
	e := &exporter{Job: job, sample: array.SpecsOf(job.Samples),
		fetches: map[string]func() array.Array{}, constants: map[uint64]array.Array{}}
	sample := e.probe(e.outlineOfSamples(), e.sample, -1)
	e.checkNames(sample.draft)
	e.findDimensions()
	e.checkDynamic()
	if sample.short = len(e.dimensions) > 0; sample.short {
		e.tryLengths()
	}
	e.copyWeights()
	var whole *draft
	if err := fail.Try(func() { whole = e.generalise(e.probes) }); err != nil {
		e.blame(err)
	}
	return e.file(whole, false)
}

func (e *exporter) outlineOfSamples() (o *engine.Outline) {
	err := fail.Try(func() { o = e.Program.Outline(e.sample) })
	if err != nil && fail.Try(func() { e.Program.Compile(e.Samples) }) == nil {
		fail.With("it takes a shape or a branch from the values of an input; export a Model.Program "+
			"that passes a constant there. Without those values: %w", err)
	}
	fail.Check(err)
	return o
}

func (e *exporter) probe(o *engine.Outline, in []array.Spec, varied int) *probe {
	d := translate(o, in)
	for _, w := range o.Weights {
		e.fetches[w.Name] = w.Fetch
	}
	for _, it := range d.items {
		if it.constant.Len() > 1<<10 {
			it.constant = e.shared(it.constant)
		}
	}
	p := &probe{draft: d, fingerprint: d.fingerprint(), varied: varied}
	e.probes = append(e.probes, p)
	return p
}

func (e *exporter) shared(a array.Array) array.Array {
	key := maphash.Bytes(hashSeed, a.Buffer.Bytes())
	if !sameArray(e.constants[key], a) {
		e.constants[key] = a
	}
	return e.constants[key]
}

// try returns nil if the model does not take such inputs.
func (e *exporter) try(in []array.Spec, varied int) *probe {
	var o *engine.Outline
	if fail.Try(func() { o = e.Program.Outline(in) }) != nil {
		return nil
	}
	return e.probe(o, in, varied)
}

// mixtures is how many probes change all dimensions at once.
const mixtures = 8

// tryLengths adds probes along each dimension, and then along all.
func (e *exporter) tryLengths() {
	usual := e.try(e.usual, -1)
	taken := make([][]*probe, len(e.dimensions))
	for i, d := range e.dimensions {
		for _, length := range d.ladder() {
			p := e.try(resized(e.usual, d.axes, length), i)
			if p == nil {
				continue
			}
			if p.fingerprint != usual.fingerprint && p.largest > maxVerified {
				e.shrink(p)
			}
			if taken[i] = append(taken[i], p); len(p.items) > 4*len(usual.items)+100 { // a loop is written out
				break
			}
		}
		for _, p := range taken[i][:min(len(taken[i])/2, 8)] {
			p.short = true
		}
	}
	r := rand.New(rand.NewPCG(1, 1))
	for round := range mixtures * flag(len(e.dimensions) > 1) {
		in, short := e.usual, false
		for i, d := range e.dimensions {
			if among := taken[i]; len(among) > 0 {
				p := among[r.IntN(max(len(among)*3/4, 1))*min(round, 1)] // all the shortest first, and never the longest
				in, short = resized(in, d.axes, lengthOf(p.in, d.axes[0])), short || p.short
			}
		}
		if p := e.try(in, -1); p != nil {
			p.short = short
		}
	}
}

// shrink makes the other dimensions of the latest probe short, so that it can be run.
func (e *exporter) shrink(p *probe) {
	in := p.in
	for i, d := range e.dimensions {
		for _, length := range []int{2, d.sample} {
			if shorter := resized(in, d.axes, length); i != p.varied && length < lengthOf(in, d.axes[0]) && e.accepts(shorter) {
				in = shorter
			}
		}
	}
	*p = *e.try(in, p.varied)
	e.probes = e.probes[:len(e.probes)-1]
}

func (e *exporter) copyWeights() {
	e.weights = map[string]array.Array{}
	e.Program.Model().Read(func() {
		for name, fetch := range e.fetches {
			e.weights[name] = fail.Must(fetch().CopyTo(array.Host))
		}
	})
}

// generalise returns a draft that is right at the size of each probe.
func (e *exporter) generalise(probes []*probe) (whole *draft) {
	members := commonest(probes)
	if fail.Try(func() { whole = merge(draftsOf(members)) }) != nil {
		if long := slices.DeleteFunc(slices.Clone(members), func(p *probe) bool { return p.short }); len(long) > 0 {
			members = long
		}
		whole = merge(draftsOf(members))
	}
	e.verify(whole, members[0], slices.DeleteFunc(slices.Clone(probes), func(p *probe) bool { return slices.Contains(members, p) }))
	return whole
}

func draftsOf(probes []*probe) []*draft {
	drafts := make([]*draft, len(probes))
	for i, p := range probes {
		drafts[i] = p.draft
	}
	return drafts
}

// commonest returns the probes of one fingerprint. Among the common ones it takes that with the largest arrays,
// since the others must be run.
func commonest(probes []*probe) (chosen []*probe) {
	classes, most := map[uint64][]*probe{}, 0
	for _, p := range probes {
		classes[p.fingerprint] = append(classes[p.fingerprint], p)
		most = max(most, len(classes[p.fingerprint]))
	}
	largest := -1
	for _, p := range probes {
		if class := classes[p.fingerprint]; 3*len(class) > most && p.largest > largest {
			chosen, largest = class, p.largest
		}
	}
	return chosen
}

// blame fails with the dimensions that cannot be dynamic even by themselves.
func (e *exporter) blame(together error) {
	var faults, options []string
	fix := func(d dimension) {
		options = append(options, fmt.Sprintf("onnx.FixedAxes(%d, %d)", d.axes[0].Input, d.axes[0].Axis))
	}
	for i, d := range e.dimensions {
		along := slices.DeleteFunc(slices.Clone(e.probes), func(p *probe) bool { return p.varied != i })
		if err := fail.Try(func() { e.generalise(along) }); err != nil {
			faults = append(faults, fmt.Sprintf("%v cannot be dynamic: %v", d, err))
			fix(d)
		}
	}
	if len(faults) == 0 {
		fail.With("its axes cannot all be dynamic: %w; onnx.SaveWith and onnx.FixedAxes keep some as the samples have them", together)
	}
	fail.With("%s; to keep the sample's length, give onnx.SaveWith %s", strings.Join(faults, "; "), strings.Join(options, " and "))
}

// checkNames refuses settings that do not suit the inputs and outputs.
func (e *exporter) checkNames(sample *draft) {
	if len(e.Inputs) > len(sample.in) || len(e.Outputs) > len(sample.out) {
		fail.With("there are names for %d inputs and %d outputs, but it has %d and %d",
			len(e.Inputs), len(e.Outputs), len(sample.in), len(sample.out))
	}
	names := slices.Concat(e.Inputs, e.Outputs)
	for i, name := range names {
		if name == "" || slices.Contains(names[:i], name) {
			fail.With("the name %q is empty or given twice", name)
		}
	}
	for _, a := range slices.AppendSeq(slices.Clone(e.Fixed), maps.Keys(e.Axes)) {
		if a.Input < 0 || a.Input >= len(e.sample) || a.Axis < 0 || a.Axis >= e.sample[a.Input].Rank() {
			fail.Index.With("there is no %v; the samples are %v, and a class axis does not count", a, e.sample)
		}
	}
}

// dimensionOf returns -1 for a fixed axis.
func (e *exporter) dimensionOf(a Axis) int {
	return slices.IndexFunc(e.dimensions, func(d dimension) bool { return slices.Contains(d.axes, a) })
}

func (e *exporter) checkDynamic() {
	for a, name := range e.Axes {
		if e.dimensionOf(a) >= 0 {
			continue
		}
		n := lengthOf(e.sample, a)
		if err := fail.Try(func() { e.Program.Outline(resized(e.sample, []Axis{a}, 2*n)) }); err != nil {
			fail.With("%v cannot be the dynamic axis %q, as the model takes no length of %d there: %w", a, name, 2*n, err)
		}
		fail.With("%v cannot be the dynamic axis %q, as it is fixed or the model takes few lengths but %d", a, name, n)
	}
}
