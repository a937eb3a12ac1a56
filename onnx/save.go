package onnx

import (
	"bytes"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/graph"
	"github.com/nn/nn/internal/onnxexport"
	"github.com/nn/nn/internal/onnxpb"
	"github.com/nn/nn/internal/option"
)

// Runner is what [Save] takes: an *nn.Model, an *nn.Frozen or an *nn.Program.
type Runner interface {
	Run(dst []nn.Value, inputs ...nn.Value) ([]nn.Value, error)
}

// Save writes what the model's Run computes as an ONNX file, given a sample of each input. The samples give the
// types and shapes. Each axis that the model lets change is dynamic, and a one-hot input becomes int64 indices.
// If the values of an input steer an imported network, the file refuses any but the sample's.
// It is an error, which names the layer, if an op cannot be exported or the file would be wrong at some length.
//
// It replaces the file in one step, as nn.Model.Save does. A model over 2 GiB has its weights in a second file.
func Save(path string, model Runner, samples ...nn.Value) error {
	return SaveWith(path, model, samples)
}

// SaveOption is a setting of [SaveWith].
type SaveOption func(*saveSettings)

type saveSettings struct {
	onnxexport.Job
	metadata map[string]string
	external bool
}

// InputNames names the first inputs. The default is "input", or "input0", "input1" and so on.
func InputNames(names ...string) SaveOption {
	names = slices.Clone(names)
	return func(s *saveSettings) { s.Inputs = names }
}

// OutputNames is [InputNames] for the outputs.
func OutputNames(names ...string) SaveOption {
	names = slices.Clone(names)
	return func(s *saveSettings) { s.Outputs = names }
}

// DynamicAxis names an axis of an input, and all that must have its length. It is an error if that cannot be dynamic.
func DynamicAxis(input, axis int, name string) SaveOption {
	return func(s *saveSettings) { s.Axes[onnxexport.Axis{Input: input, Axis: axis}] = name }
}

// FixedAxes keeps the sample's length for some axes of an input, or for all if none is named,
// and for those that must have the same.
func FixedAxes(input int, axes ...int) SaveOption {
	axes = slices.Clone(axes)
	return func(s *saveSettings) {
		if input < 0 || input >= len(s.Samples) {
			fail.Index.With("there is no input %d among %d samples", input, len(s.Samples))
		}
		for axis := range s.Samples[input].Rank() {
			if len(axes) == 0 {
				s.Fixed = append(s.Fixed, onnxexport.Axis{Input: input, Axis: axis})
			}
		}
		for _, axis := range axes {
			s.Fixed = append(s.Fixed, onnxexport.Axis{Input: input, Axis: axis})
		}
	}
}

// Metadata adds a note to the file, as [Network.Metadata] returns it.
func Metadata(key, value string) SaveOption { return func(s *saveSettings) { s.metadata[key] = value } }

// ExternalData puts the weights in a second file, however small they are.
func ExternalData() SaveOption { return func(s *saveSettings) { s.external = true } }

// SaveWith is [Save] with options.
func SaveWith(path string, model Runner, samples []nn.Value, options ...SaveOption) (err error) {
	defer fail.Guard("onnx: save "+path, &err)
	s := saveSettings{metadata: map[string]string{},
		Job: onnxexport.Job{Program: programOf(model), Axes: map[onnxexport.Axis]string{}, Load: loadToVerify}}
	for _, sample := range s.Program.Model().Arrays(samples) {
		s.Samples = append(s.Samples, fail.Must(sample.On(array.Host)))
	}
	if net, imported := s.Program.Model().Root().(*Network); imported && s.Program == s.Program.Model().Predictor() {
		s.inherit(net)
	}
	for set := range option.Given(options) {
		set(&s)
	}
	s.checkText()
	file := onnxexport.Export(s.Job)
	for _, key := range slices.Sorted(maps.Keys(s.metadata)) {
		file.Metadata = append(file.Metadata, &onnxpb.Entry{Key: key, Value: s.metadata[key]})
	}
	onnxexport.Write(path, file, s.external)
	return nil
}

func programOf(model Runner) *engine.Program {
	switch m := model.(type) {
	case *nn.Model:
		return (*engine.Model)(m).Made().Predictor()
	case *nn.Frozen:
		return (*engine.Model)(m).Made().Predictor()
	case *nn.Program:
		fail.UnlessMade(m != nil, "Model.Program")
		(*engine.Program)(m).Model().Made()
		return (*engine.Program)(m)
	}
	fail.With("the model is a %T, want an *nn.Model, an *nn.Frozen or an *nn.Program", model)
	return nil
}

// inherit takes the names and notes of an imported network.
func (s *saveSettings) inherit(net *Network) {
	s.AxisHints = map[onnxexport.Axis]string{}
	maps.Copy(s.metadata, net.Metadata())
	for i, in := range net.Inputs() {
		s.Inputs = append(s.Inputs, in.Name)
		for axis, a := range in.Axes {
			s.AxisHints[onnxexport.Axis{Input: i, Axis: axis}] = a.Name
		}
	}
	for _, out := range net.Outputs() {
		if slices.Contains(s.Inputs, out.Name) || slices.Contains(s.Outputs, out.Name) {
			return
		}
		s.Outputs = append(s.Outputs, out.Name)
	}
}

// checkText refuses what other readers of protobuf would.
func (s *saveSettings) checkText() {
	all := slices.Concat(s.Inputs, s.Outputs, slices.Collect(maps.Values(s.Axes)))
	for key, value := range s.metadata {
		all = append(all, key, value)
	}
	for _, text := range all {
		if !utf8.ValidString(text) {
			fail.With("the name or note %.40q is not UTF-8", text)
		}
	}
}

func loadToVerify(file []byte) func([]array.Array) []array.Array {
	model := (*engine.Model)(fail.Must(nn.NewNetworkModel(read(bytes.NewReader(file), nil, nil))))
	return func(in []array.Array) []array.Array {
		inputs := make([]nn.Value, len(in))
		for i, a := range in {
			inputs[i] = graph.DeviceArray(a)
		}
		return model.Predictor().Run(nil, inputs, array.Host)
	}
}
