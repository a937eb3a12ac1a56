package onnxexport

import (
	"fmt"
	"maps"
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
	pinned        []array.Array // the sample of each input that may have no other values, and else the zero array
	dimensions    []dimension
	probes        []*probe
	fetches       map[string]func() array.Array
	weights       map[string]array.Array // a snapshot, on the host
	constants     map[uint64]array.Array // the long ones, which drafts share
}

// Export returns the model's file. Its initialisers hold copies of the weights.
func Export(job Job) *onnxpb.Model {
	e := &exporter{Job: job, sample: array.SpecsOf(job.Samples),
		pinned: make([]array.Array, len(job.Samples)), fetches: map[string]func() array.Array{}, constants: map[uint64]array.Array{}}
	sample := e.probe(e.pin(), e.sample, -1)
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
		if err := fail.Try(func() { e.outline(resized(e.sample, []Axis{a}, 2*n)) }); err != nil {
			fail.With("%v cannot be the dynamic axis %q, as the model takes no length of %d there: %w", a, name, 2*n, err)
		}
		fail.With("%v cannot be the dynamic axis %q, as it is fixed or the model takes few lengths but %d", a, name, n)
	}
}
