package nn_test

import (
	"encoding/binary"
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
)

func columnOf(dt tensor.Dtype, n int) (*nn.Model, *nn.Param) {
	l := layers.NewDense(1, n, layers.NoBias())
	return newModel(l, nn.Elements(dt)), l.Weight
}

func TestEveryNumberTypeIsSavedExactly(t *testing.T) {
	for _, c := range []struct {
		tag    string
		values any
	}{
		{"I8", []int8{math.MinInt8, math.MaxInt8}}, {"U8", []uint8{1, math.MaxUint8}},
		{"I16", []int16{math.MinInt16, math.MaxInt16}}, {"U16", []uint16{1, math.MaxUint16}},
		{"I32", []int32{math.MinInt32, math.MaxInt32}}, {"U32", []uint32{1, math.MaxUint32}},
		{"I64", []int64{math.MinInt64, 1<<53 + 1}}, {"U64", []uint64{1<<53 + 1, math.MaxUint64}},
		{"I", []int{math.MinInt + 1, math.MaxInt}}, {"U", []uint{1, math.MaxUint}},
		{"F32", []float32{0.1, math.MaxFloat32}}, {"F64", []float64{0.1, math.MaxFloat64}},
		{"C64", []complex64{1 + 2i, -0.1i}}, {"BOOL", []bool{false, true}},
	} {
		values, path := tensor.New(tensor.WithShape(2, 1), tensor.WithBacking(c.values)), tempFile(t, nil)
		saved, weight := columnOf(values.Dtype(), 2)
		optest.NoError(t, weight.Set(values))
		optest.NoError(t, saved.Save(path))
		loaded, weight := columnOf(values.Dtype(), 2)
		optest.NoError(t, loaded.Load(path))
		got, file := optest.Must(weight.Value()).Data(), string(optest.Must(os.ReadFile(path)))
		if !reflect.DeepEqual(got, c.values) || !strings.Contains(file, `"dtype":"`+c.tag) {
			t.Errorf("%T: got %v, want %v, from %q", c.values, got, c.values, file)
		}
	}
	model, _ := columnOf(tensor.Complex128, 1)
	optest.WantError(t, model.Save(tempFile(t, nil)), "complex128", "cannot hold")
}

func TestLoadRefusesNumbersThatDoNotFit(t *testing.T) {
	for _, c := range []struct {
		tag   string
		value any
		into  tensor.Dtype
		want  string
	}{
		{"I64", int64(300), tensor.Int8, "300"},
		{"I64", int64(-1), tensor.Uint64, "-1"},
		{"U64", uint64(1 << 63), tensor.Int64, "int64"},
		{"F64", math.NaN(), tensor.Int32, "NaN"},
		{"F64", 1e10, tensor.Int32, "1e+10"},
		{"C64", complex64(1i), tensor.Float32, "complex"},
	} {
		header := `{"weight":{"dtype":"` + c.tag + `","shape":[1,1],"data_offsets":[0,8]}}`
		model, _ := columnOf(c.into, 1)
		err := model.Load(tempFile(t, safetensors(header, optest.Must(binary.Append(nil, binary.LittleEndian, c.value))...)))
		if optest.WantError(t, err, "weight", c.want); !errors.Is(err, nn.ErrType) {
			t.Errorf("%v is no ErrType", err)
		}
	}
}

func TestUnusedTensorsMayHaveAnyType(t *testing.T) {
	for _, tag := range []string{"F8_E4M3", "F8_E5M2", "F4", "NOT_YET_INVENTED"} {
		path := tempFile(t, safetensors(`{"__metadata__":null,"weight":{"dtype":"I8","shape":[1,1],"data_offsets":[0,1]},`+
			`"other":{"dtype":"`+tag+`","shape":[2],"data_offsets":[1,3],"note":1}}`, 0xfd, 0, 0))
		skip := nn.Rename(func(name string) string { return strings.TrimPrefix(name, "other") })
		for _, option := range []nn.LoadOption{nn.Partial(), skip} {
			model, weight := columnOf(tensor.Float32, 1)
			optest.WantError(t, model.Load(path), "extra: other [2]")
			optest.NoError(t, model.Load(path, option))
			optest.Close(t, tag, optest.Must(weight.Value()), optest.Of([]float64{-3}, 1, 1), 0)
		}
	}
}

func TestBatchNormLoadsWithoutItsCounter(t *testing.T) {
	const statistics = `"0.running_mean":{"dtype":"U8","shape":[1],"data_offsets":[0,1]},` +
		`"0.running_var":{"dtype":"U8","shape":[1],"data_offsets":[1,2]}`
	const counter = `"0.num_batches_tracked":{"dtype":"U8","shape":[1],"data_offsets":[2,3]}`
	l := layers.NewBatchNorm(1, layers.Affine(false))
	model := newModel(nn.Chain(l))
	optest.NoError(t, model.Load(tempFile(t, safetensors("{"+statistics+","+counter+"}", 1, 2, 3))))
	optest.NoError(t, model.Load(tempFile(t, safetensors("{"+statistics+"}", 4, 5))))
	optest.Close(t, "the mean", optest.Must(l.RunningMean.Value()), optest.Of([]float64{4}, 1), 0)
	optest.Close(t, "the count", optest.Must(l.NumBatchesTracked.Value()), optest.Of([]float64{3}), 0)
	optest.WantError(t, model.Load(tempFile(t, safetensors("{"+counter+"}", 1, 2, 3))), "missing: 0.running_mean")
}

// shards returns the path for an index, in a folder with shards of a Dense(1, 1).
func shards(t testing.TB) string {
	const weight = `"weight":{"dtype":"U8","shape":[1,1],"data_offsets":[0,1]}`
	const bias = `"bias":{"dtype":"U8","shape":[1],"data_offsets":[1,2]}`
	folder := filepath.Join(t.TempDir(), "model")
	optest.NoError(t, os.MkdirAll(filepath.Join(folder, "more"), 0o700))
	for name, content := range map[string][]byte{
		"one":        safetensors(`{"__metadata__":{"part":"1"},`+weight+`,`+bias+`}`, 2, 99),
		"more/two":   safetensors(`{"__metadata__":{"part":"2","nn.attachment.size":"7"},`+bias+`}`, 0, 3),
		"other":      safetensors(`{"__metadata__":{"nn.attachment.size":"8"},`+weight+`}`, 2),
		"../outside": safetensors(`{`+bias+`}`, 0, 3),
		"cut":        safetensors(`{` + bias + `}`),
	} {
		optest.NoError(t, os.WriteFile(filepath.Join(folder, name), content, 0o600))
	}
	return filepath.Join(folder, "model.safetensors.index.json")
}

const goodIndex = `{"metadata": {"total_size": 2}, "weight_map": {"weight": "one", "bias": "more/two"}}`

func TestShardedFiles(t *testing.T) {
	index, model, size := shards(t), newModel(layers.NewDense(1, 1)), 0
	optest.NoError(t, os.WriteFile(index, []byte(goodIndex), 0o600))
	optest.NoError(t, model.Load(index))
	optest.WantError(t, model.Save(index), "only read")
	if optest.NoError(t, nn.LoadAttachment(index, "size", &size)); size != 7 {
		t.Errorf("the attachment is %d, want 7", size)
	}
	for text, want := range map[string]string{
		`{"weight_map": {"weight": "one", "bias": "../outside"}}`:         "not inside",
		`{"weight_map": {"weight": "one", "bias": "more/../../outside"}}`: "not inside",
		`{"weight_map": {"weight": "one", "bias": "/outside"}}`:           "not inside",
		`{"weight_map": {"weight": "one", "bias": ""}}`:                   "not inside",
		`{"weight_map": {"weight": "one", "bias": "absent"}}`:             "shard absent",
		`{"weight_map": {"weight": "one", "bias": "cut"}}`:                "shard cut: the file is cut short",
		`{"weight_map": {"weight": "one", "bias": "other"}}`:              "shard other: it lacks bias",
		`{"weight_map": {"weight": "other", "bias": "more/two"}}`:         "nn.attachment.size differs",
		`{"weight_map": {"weight": "other"}}`:                             "missing: bias",
		`{"weight_map": {"weight": "model.safetensors.index.json"}}`:      "not a safetensors file",
		`{"weight_map": ["one"]}`:                                         "not an index",
		`{"hidden_size": 7}`:                                              "no weight_map",
		``:                                                                "not an index",
	} {
		optest.NoError(t, os.WriteFile(index, []byte(text), 0o600))
		optest.WantError(t, model.Load(index), want)
	}
	optest.Close(t, "2·10 + 3", optest.Must(model.Predict(optest.Of([]float32{10}, 1))), optest.Of([]float64{23}, 1), 0)

	misnamed := filepath.Join(t.TempDir(), "weights.json")
	optest.NoError(t, errors.Join(model.Save(misnamed), model.Load(misnamed)))
}

func FuzzIndex(f *testing.F) {
	f.Add([]byte(goodIndex))
	index, model := shards(f), newModel(layers.NewDense(1, 1))
	f.Fuzz(func(t *testing.T, text []byte) {
		optest.NoError(t, os.WriteFile(index, text, 0o600))
		if err := model.Load(index); err != nil && strings.Contains(err.Error(), "panic: ") {
			t.Fatal(err)
		}
	})
}
