package nn_test

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/inspect"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/lora"
	"github.com/nn/nn/op"
	"github.com/nn/nn/rnn"
)

// quantisable is a network, its input, and how often some ops run once it is quantised with that sample.
type quantisable struct {
	build func() nn.Layer
	x     nn.Value
	ops   map[string]int
}

func smallDecoder() nn.Layer {
	table, head := layers.NewEmbedding(90, 64), layers.NewDense(64, 90, layers.NoBias())
	head.Weight = table.Weight
	return nn.Chain(table, attention.NewBlock(64, 4, 96, attention.Causal(), attention.PreNorm(), attention.Gate(), attention.Separate()),
		layers.NewLayerNorm(64), head)
}

// shiftedNorm is a batch norm whose statistics and weights are not the first ones.
func shiftedNorm(channels int) nn.Layer {
	norm := layers.NewBatchNorm(channels)
	for _, p := range norm.Params() {
		if !strings.Contains(p.Name, "batches") {
			p.Param.Init = func(values []float64, _ []int, r *rand.Rand) {
				for i := range values {
					values[i] = 0.3 + r.Float64()
				}
			}
		}
	}
	return norm
}

var quantisables = map[string]quantisable{
	"dense": {func() nn.Layer {
		return nn.Chain(layers.NewDense(50, 70), layers.GELU(), layers.NewResidual(layers.NewDense(70, 70)), layers.Tanh(), layers.NewDense(70, 3))
	}, optest.Random32(1, 2, 9, 50), map[string]int{"int8 product": 2, "linear": 1, "gelu": 0, "add": 0, "tanh": 0}},
	"decoder":  {smallDecoder, optest.RandomOneHot(1, 90, 2, 7), map[string]int{"linear": 0, "matmul": 0, "concat": 0}},
	"one step": {smallDecoder, optest.RandomOneHot(1, 90, 1, 1), map[string]int{"linear": 0, "matmul": 0}},
	"residual": {func() nn.Layer {
		body := nn.Chain(conv.New2D(24, 16, 1), layers.SiLU(), conv.New2D(16, 24, 3, conv.Same()), shiftedNorm(24))
		return nn.Chain(conv.New2D(3, 24, 3, conv.Same()), shiftedNorm(24), layers.ReLU(), conv.MaxPool2D(3, conv.Stride(2), conv.Padding(1)),
			layers.NewResidual(body), layers.ReLU(), conv.New2D(24, 24, 3, conv.Depthwise()), conv.GlobalAvgPool(), layers.Flatten())
	}, optest.Random32(1, 3, 3, 12, 10), map[string]int{"int8 conv": 4, "int8 max pool": 1, "quantise": 1, "permute": 1, "add": 0}},
	"pooled": {func() nn.Layer {
		return nn.Chain(conv.New2D(1, 8, 3), layers.Tanh(), conv.MaxPool2D(2), conv.New2D(8, 20, 3), layers.ReLU(), conv.MaxPool2D(2),
			layers.Flatten(), layers.NewDense(80, 20))
	}, optest.Random32(1, 4, 1, 14, 14), map[string]int{"int8 conv": 2, "int8 max pool": 2, "int8 product": 1, "quantise": 2}},
	"branches": {func() nn.Layer {
		return nn.Chain(conv.New1D(5, 32, 3), layers.NewParallel(1, conv.New1D(32, 32, 3, conv.Groups(2), conv.Same(), conv.Dilation(2)),
			conv.MaxPool1D(3, conv.Stride(1), conv.Padding(1))), layers.HardSwish(), conv.New1D(64, 9, 1), layers.Softmax(1))
	}, optest.Random32(1, 2, 5, 20), map[string]int{"int8 conv": 3, "int8 max pool": 1, "permute": 2}},
	"recurrent": {func() nn.Layer {
		return nn.Chain(layers.NewDense(40, 32), rnn.NewGRU(32, 32), layers.NewDense(32, 40))
	}, optest.Random32(1, 5, 2, 40), map[string]int{"int8 product": 3}},
}

func relativeError(got, want nn.Value) float64 {
	var errors, squares float64
	values := optest.Floats(got)
	for i, w := range optest.Floats(want) {
		errors, squares = errors+(values[i]-w)*(values[i]-w), squares+w*w
	}
	return math.Sqrt(errors / squares)
}

func TestInt8StaysCloseToFloats(t *testing.T) {
	for name, c := range quantisables {
		for _, d := range optest.Devices() {
			model := newModel(c.build(), nn.On(d))
			want := optest.Must(model.Predict(c.x))
			for _, samples := range [][]nn.Value{nil, {c.x, c.x}} {
				frozen := optest.Must(model.Freeze(nn.Int8(samples...)))
				if off := relativeError(optest.Must(frozen.Predict(c.x)), want); !(off > 1e-5 && off < 0.04) {
					t.Errorf("%s on %v with %d samples is off by %v, want a little", name, d, len(samples), off)
				}
			}
		}
	}
}

func TestInt8FusesAndStaysInBytes(t *testing.T) {
	for name, c := range quantisables {
		m := (*engine.Model)(optest.Must(newModel(c.build()).Freeze(nn.Int8(c.x))))
		plan := m.Compile(new(engine.Tracer), engine.Evaluation, []array.Array{optest.Must(array.Of(c.x))}, m.Forward()).Plan
		for op, want := range c.ops {
			if others := slices.DeleteFunc(plan.Ops(), func(s string) bool { return s == op }); len(plan.Ops())-len(others) != want {
				t.Errorf("%s runs %q, want %s %d times", name, plan.Ops(), op, want)
			}
		}
	}
}

func TestInt8SnapshotsLoadAsTheyWereSaved(t *testing.T) {
	path := filepath.Join(t.TempDir(), "int8.safetensors")
	for name, c := range quantisables {
		for _, d := range optest.Devices() {
			frozen := optest.Must(newModel(c.build(), nn.On(d)).Freeze(nn.Int8(c.x)))
			want := optest.Must(frozen.Predict(c.x))
			for range 2 {
				optest.NoError(t, frozen.Save(path))
				net := c.build()
				frozen = optest.Must(nn.LoadFrozen(path, net, nn.On(d)))
				optest.Close(t, name, optest.Must(frozen.Predict(c.x)), want, 0)
				if p := frozen.Precision(); p != (nn.Precision{Int8: true}) || !strings.HasPrefix(p.String(), "quantised") {
					t.Errorf("%s: got %#v, want a quantised snapshot", name, p)
				}
				_, err := net.Params()[0].Param.Value()
				optest.WantError(t, err, "no values")
			}
		}
	}
}

func TestInt8FilesAreAQuarterOfTheSize(t *testing.T) {
	build := func() nn.Layer { return nn.Chain(layers.NewEmbedding(300, 256), layers.NewDense(256, 200)) }
	model, x, dir, note := newModel(build()), optest.RandomOneHot(1, 300, 6), t.TempDir(), "kept"
	floats, bytes := filepath.Join(dir, "floats"), filepath.Join(dir, "bytes")
	optest.NoError(t, model.Attach("note", &note))
	optest.NoError(t, model.Save(floats))
	want := optest.Must(model.Predict(x))
	optest.Close(t, "a model's file", optest.Must(optest.Must(nn.LoadFrozen(floats, build())).Predict(x)), want, 1e-6)
	for _, samples := range [][]nn.Value{nil, {x}} { // the first has never run
		optest.NoError(t, optest.Must(model.Freeze(nn.Int8(samples...))).Save(bytes))
		share := float64(optest.Must(os.Stat(bytes)).Size()) / float64(optest.Must(os.Stat(floats)).Size())
		off, found := relativeError(optest.Must(optest.Must(nn.LoadFrozen(bytes, build())).Predict(x)), want), ""
		if optest.NoError(t, nn.LoadAttachment(bytes, "note", &found)); share > 0.26 || !(off < 0.03) || found != note {
			t.Errorf("with %d samples the file has %v of the size, is off by %v and has the note %q", len(samples), share, off, found)
		}
	}
	optest.WantError(t, model.Load(bytes, nn.Partial()), "quantised", "nn.LoadFrozen")
	_, err := nn.LoadFrozen(bytes, nn.Chain(layers.NewEmbedding(300, 256), layers.NewDense(256, 201)))
	optest.WantError(t, err, "misshapen: 1.weight.int8 is [200 256] in the file, [201 256] in the model")
}

// Without samples each image or row has its own ranges.
func TestInt8ResultsDoNotDependOnTheBatch(t *testing.T) {
	frozen, x := optest.Must(newModel(quantisables["residual"].build()).Freeze(nn.Int8())), optest.Random32(1, 6, 3, 12, 10)
	values := x.Float32s()
	for i := range values[:360] {
		values[i] *= 50
	}
	var group sync.WaitGroup
	results := make([][]float64, 6)
	for first := range results {
		group.Go(func() {
			results[first] = optest.Floats(optest.Must(frozen.Predict(optest.Of(values[360*first:], 6-first, 3, 12, 10))))
		})
	}
	group.Wait()
	for first, got := range results {
		if !slices.Equal(got, results[0][24*first:]) {
			t.Errorf("the images from %d on give other results by themselves", first)
		}
	}
}

func TestInt8StreamsAgreeWithWholeSequences(t *testing.T) {
	tokens := []int{5, 80, 3, 41, 7}
	piece := func(from, to int) nn.Value { return optest.Of(tokens[from:to], 1, to-from) }
	for _, d := range optest.Devices() {
		model := newModel(smallDecoder(), nn.On(d))
		whole := optest.Floats(optest.Must(optest.Must(model.Freeze(nn.Int8())).Predict(piece(0, 5))))
		stream := optest.Must(model.Freeze(nn.Int8())).NewStream()
		optest.NoError(t, stream.Read(nil, piece(0, 3)))
		for i := 3; i < 5; i++ {
			if off := relativeError(optest.Must(stream.Predict(piece(i, i+1))), optest.Of(whole[90*i:][:90], 90)); !(off < 2e-3) {
				t.Errorf("step %d on %v is off by %v", i, d, off)
			}
		}
	}
}

func TestCompareShowsWhereErrorsArise(t *testing.T) {
	for name, c := range quantisables {
		model := newModel(c.build())
		frozen := optest.Must(model.Freeze(nn.Int8(c.x)))
		rows := optest.Must(inspect.Compare(model, frozen, c.x))
		want := relativeError(optest.Must(frozen.Predict(c.x)), optest.Must(model.Predict(c.x)))
		if last := rows[len(rows)-1]; rows[0].Name != "0" || last.Name != "output 0" || math.Abs(last.Relative-want) > 1e-5 {
			t.Errorf("%s, whose output is off by %v:\n%v", name, want, rows)
		}
		if slices.ContainsFunc(rows, func(d inspect.Difference) bool { return !(d.Cosine > 0.99) }) {
			t.Errorf("%s:\n%v", name, rows)
		}
	}
	// Inputs far beyond the sample's range are cut off at the convolution, and not before.
	model := newModel(nn.Chain(layers.Func("twice", func(x *nn.Node) (*nn.Node, error) { return op.Add(x, x) }), conv.New1D(2, 4, 3)))
	frozen := optest.Must(model.Freeze(nn.Int8(optest.Of([]float32{0, 0.01, 0, 0, 0, -0.01}, 1, 2, 3))))
	if rows := optest.Must(inspect.Compare(model, frozen, optest.Random32(1, 2, 2, 9))); rows[0].Largest != 0 || rows[1].Relative < 0.5 {
		t.Errorf("got\n%v", rows)
	}
}

// quietChannels has a depthwise convolution that makes a quiet channel loud again.
func quietChannels() nn.Layer {
	widen, narrow := conv.New1D(1, 2, 1, conv.NoBias()), conv.New1D(2, 2, 1, conv.Depthwise(), conv.NoBias())
	widen.Weight.Init = func(w []float64, _ []int, _ *rand.Rand) { copy(w, []float64{1, 0.02}) }
	narrow.Weight.Init = func(w []float64, _ []int, _ *rand.Rand) { copy(w, []float64{1, 50}) }
	return nn.Chain(widen, layers.HardSwish(), narrow)
}

func TestSamplesKeepQuietChannelsPrecise(t *testing.T) {
	model, x, path := newModel(quietChannels()), optest.Random32(1, 3, 1, 200), filepath.Join(t.TempDir(), "int8")
	frozen := optest.Must(model.Freeze(nn.Int8(x)))
	got := optest.Must(frozen.Predict(x))
	want, unbalanced := optest.Must(model.Predict(x)), optest.Must(optest.Must(model.Freeze(nn.Int8())).Predict(x))
	if off, without := relativeError(got, want), relativeError(unbalanced, want); !(off < without/4) {
		t.Errorf("it is off by %v, and without samples by %v", off, without)
	}
	if rows := optest.Must(inspect.Compare(model, frozen, x)); !(rows[1].Relative < 0.03) {
		t.Errorf("the balanced values are off:\n%v", rows)
	}
	optest.NoError(t, frozen.Save(path))
	optest.Close(t, "loaded", optest.Must(optest.Must(nn.LoadFrozen(path, quietChannels())).Predict(x)), got, 0)
}

// savedInt8 returns a file of quietChannels, and a function that loads and runs such a file.
func savedInt8(t testing.TB) (content []byte, run func(content []byte) error) {
	x, path := optest.Random32(1, 1, 1, 9), filepath.Join(t.TempDir(), "int8")
	optest.NoError(t, optest.Must(newModel(quietChannels()).Freeze(nn.Int8(x))).Save(path))
	return optest.Must(os.ReadFile(path)), func(content []byte) error {
		optest.NoError(t, os.WriteFile(path, content, 0o600))
		frozen, err := nn.LoadFrozen(path, quietChannels())
		if err == nil {
			_, err = frozen.Predict(x)
		}
		return err
	}
}

func TestDamagedInt8FilesAreExplained(t *testing.T) {
	content, run := savedInt8(t)
	optest.NoError(t, run(content))
	replaced := func(pattern, with string) []byte {
		end := 8 + binary.LittleEndian.Uint64(content)
		return safetensors(regexp.MustCompile(pattern).ReplaceAllString(string(content[8:end]), with), content[end:]...)
	}
	for want, damaged := range map[string][]byte{
		"cut short":                     content[:len(content)-1],
		"cannot be read":                replaced(`ranges\\":`, ""),
		"want a positive scale":         replaced(`Scale\\":`, "$0-"),
		"a zero from 0 to 255":          replaced(`(Zero\\":)\d+`, "${1}256"),
		"is 0, want 1 to 255":           replaced(`(Factors\\":\\")...`, "${1}AAA"),
		"1 factors for 0.weight:output": replaced(`(Factors\\":\\")....`, "${1}/w=="),
		"missing: 0.weight.scale":       replaced(`0.weight.scale`, "other"),
		"want finite numbers":           slices.Concat(content[:len(content)-20], slices.Repeat([]byte{0xff}, 20)),
	} {
		optest.WantError(t, run(damaged), want)
	}
}

func FuzzLoadFrozen(f *testing.F) {
	content, _ := savedInt8(f)
	f.Add(content)
	f.Fuzz(func(t *testing.T, content []byte) {
		frozen, err := nn.LoadFrozen(tempFile(t, content), quietChannels())
		if err == nil {
			_, err = frozen.Predict(optest.Random32(1, 1, 1, 9))
		}
		if err != nil && strings.Contains(err.Error(), "panic: ") {
			t.Fatal(err)
		}
	})
}

// Fusion takes what is added to each channel for a bias, even if it follows from the input.
func TestInt8TakesABiasThatVaries(t *testing.T) {
	for _, c := range []struct {
		layer nn.Layer
		x     nn.Value
		axes  []int
		shape []int
	}{
		{layers.NewDense(40, 40, layers.NoBias()), optest.Random32(1, 5, 40), []int{0}, []int{40}},
		{conv.New1D(8, 8, 3, conv.NoBias()), optest.Random32(1, 2, 8, 6), []int{0, 2}, []int{8, 1}},
	} {
		means := layers.Func("means", func(x *nn.Node) (*nn.Node, error) { return op.Reshape(nn.Must(op.Mean(x, c.axes...)), c.shape...) })
		model := newModel(sumOf{c.layer, means})
		got := optest.Must(optest.Must(model.Freeze(nn.Int8())).Predict(c.x))
		if off := relativeError(got, optest.Must(model.Predict(c.x))); !(off > 1e-5 && off < 0.02) {
			t.Errorf("%v is off by %v, want a little", c.layer, off)
		}
	}
}

// sumOf adds the outputs of two layers, of which the second has no parameters.
type sumOf struct {
	nn.Layer
	second nn.Layer
}

func (l sumOf) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	return op.Add(nn.Must(l.Layer.Forward(s, x)), nn.Must(l.second.Forward(s, x)))
}

// A convolution takes in a sum with one image only if the batch is one image too.
func TestSamplesSuitOtherBatchSizes(t *testing.T) {
	offsets := layers.Func("offsets", func(x *nn.Node) (*nn.Node, error) {
		return op.Reshape(nn.Must(op.Scale(nn.Must(op.Max(x, 0)), 20)), 1, 8, 6)
	})
	model := newModel(nn.Chain(sumOf{conv.New1D(8, 8, 3, conv.Same()), offsets}, layers.ReLU(), conv.New1D(8, 8, 3)))
	one := optest.Random32(1, 1, 8, 6)
	batches := []nn.Value{one, optest.Of(slices.Repeat(one.Float32s(), 2), 2, 8, 6)}
	for _, sample := range batches {
		frozen := optest.Must(model.Freeze(nn.Int8(sample)))
		for _, x := range batches {
			if off := relativeError(optest.Must(frozen.Predict(x)), optest.Must(model.Predict(x))); !(off < 0.03) {
				t.Errorf("with a sample of shape %v, an input of shape %v is off by %v", sample.Shape(), x.Shape(), off)
			}
		}
	}
}

func TestInt8PassesOnNaN(t *testing.T) {
	dense := layers.NewDense(32, 32)
	model, x := newModel(dense), optest.Random32(1, 2, 32)
	x.Float32s()[40] = float32(math.NaN())
	y := optest.Floats(optest.Must(optest.Must(model.Freeze(nn.Int8())).Predict(x)))
	if slices.ContainsFunc(y[:32], math.IsNaN) || !math.IsNaN(y[32]) {
		t.Errorf("got %v, want NaN in the second row alone", y)
	}
	weight := optest.Random32(2, 32, 32)
	weight.Float32s()[0] = float32(math.NaN())
	optest.NoError(t, dense.Weight.Set(weight))
	if y = optest.Floats(optest.Must(optest.Must(model.Freeze(nn.Int8())).Predict(x))); !math.IsNaN(y[0]) || math.IsNaN(y[1]) {
		t.Errorf("got %v, want NaN in the first column", y[:32])
	}
}

func TestInt8Refuses(t *testing.T) {
	image, nan := optest.Random32(1, 1, 2, 5), float32(math.NaN())
	model := newModel(conv.New1D(2, 4, 3))
	for want, option := range map[string]nn.FreezeOption{
		"the model refuses the sample: layer":              nn.Int8(optest.Random32(1, 1, 3, 5)),
		"refuses the 2 samples one by one":                 nn.Int8(image, optest.Random32(1, 7)),
		"input 1":                                          nn.Int8(image, nil),
		"sample 1: the values at weight:input go from NaN": nn.Int8(image, optest.Of([]float32{0, 1, nan, 0, 1, 2}, 1, 2, 3)),
	} {
		_, err := model.Freeze(option)
		optest.WantError(t, err, want)
	}
	_, err := model.Freeze(nn.Int8(), nn.Int8())
	optest.WantError(t, err, "2 options")
	_, err = newModel(conv.New1D(2, 4, 3), nn.Float64()).Freeze(nn.Int8())
	optest.WantError(t, err, "float64", "only one of float32")
	adapted := optest.Must(lora.New(newModel(layers.NewDense(40, 40)), 2)).Model()
	optest.WantError(t, optest.Must(adapted.Freeze(nn.Int8())).Save(filepath.Join(t.TempDir(), "int8")), "adapters", "merge")
}

// BenchmarkToken is a step of a decoder with 100 million parameters, after 33 to 132 others.
func BenchmarkToken(b *testing.B) {
	const tokens, width = 16_000, 768
	parts := []nn.Layer{layers.NewEmbedding(tokens, width)}
	for range 12 {
		parts = append(parts, attention.NewBlock(width, 12, 2048, attention.Causal(), attention.PreNorm(), attention.Groups(4),
			attention.Gate(), attention.NoBias()))
	}
	model := newModel(nn.Chain(append(parts, layers.NewLayerNorm(width), layers.NewDense(width, tokens, layers.NoBias()))...))
	prompt, token := optest.Of(make([]int, 32), 1, 32), optest.Of([]int{7}, 1, 1)
	for i, precision := range []nn.FreezeOption{nil, nn.Int8()} {
		b.Run([]string{"float32", "int8"}[i], func(b *testing.B) {
			stream := optest.Must(model.Freeze(precision)).NewStream()
			restart := func() {
				stream.Reset()
				optest.NoError(b, stream.Read(nil, prompt))
				optest.Must(stream.Predict(token))
			}
			for step := 0; b.Loop(); step++ {
				if step%100 == 0 {
					b.StopTimer()
					restart()
					b.StartTimer()
				}
				optest.Must(stream.Predict(token))
			}
		})
	}
}
