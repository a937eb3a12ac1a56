package nn_test

import (
	"encoding/json"
	"math"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/solver"
	"github.com/nn/nn/train"
)

type part struct {
	Size   int
	hidden string
}

type base struct {
	Name, Unit string
	hidden     string
}

// selfDecoding leaves its unexported field alone when it decodes.
type selfDecoding part

func (s *selfDecoding) UnmarshalJSON(text []byte) error { return json.Unmarshal(text, (*part)(s)) }

// appending keeps its content in an unexported field, and adds to it when it decodes.
type appending struct{ words []string }

func (a appending) MarshalText() ([]byte, error) { return []byte(strings.Join(a.words, " ")), nil }

func (a *appending) UnmarshalText(text []byte) error {
	a.words = append(a.words, strings.Fields(string(text))...)
	return nil
}

type config struct {
	base
	Name    string // hides base.Name from JSON
	Rate    float64
	Skipped string `json:"-"`
	Omitted int    `json:",omitempty"`
	Nested  part
	Pointer *part
	Gone    *part
	Pair    [2]part
	List    []part
	Map     map[string]part
	Any     any
	Own     selfDecoding
	Words   appending
	When    time.Time
	hidden  string
}

func savedConfig(hidden string) config {
	return config{
		base: base{hidden, "m", hidden}, Name: "saved", Rate: 1, Skipped: hidden, hidden: hidden,
		Nested: part{1, hidden}, Pointer: &part{1, hidden}, Pair: [2]part{{1, hidden}, {2, hidden}},
		List: []part{{1, hidden}, {Size: 2}}, Map: map[string]part{"a": {1, hidden}, "b": {Size: 2}},
		Any: &part{1, hidden}, Own: selfDecoding{1, hidden}, Words: appending{[]string{"a", "b"}}, When: time.Unix(1, 0).UTC(),
	}
}

func changedConfig() config {
	c := savedConfig("kept")
	c.Unit, c.Name, c.Rate, c.Omitted, c.Gone = "s", "changed", 9, 9, &part{}
	c.Nested.Size, c.Pointer.Size, c.Pair[1].Size, c.Own.Size = 9, 9, 9, 9
	c.List = []part{c.List[0], {9, "stale"}, {9, "stale"}}
	c.Map["b"], c.Map["c"] = part{9, "stale"}, part{9, "stale"}
	c.Words.words, c.When = []string{"z"}, time.Unix(9, 9).In(time.FixedZone("east", 3600))
	return c
}

func TestLoadChangesOnlyWhatJSONHolds(t *testing.T) {
	path, model, c := tempFile(t, nil), newModel(mlp()), savedConfig("not saved")
	optest.NoError(t, model.Attach("config", &c))
	optest.NoError(t, model.Save(path))
	for _, load := range []func() error{
		func() error { return model.Load(path) },
		func() error { return nn.LoadAttachment(path, "config", &c) },
	} {
		c = changedConfig()
		shared := c
		optest.NoError(t, load())
		if want := savedConfig("kept"); !reflect.DeepEqual(c, want) {
			t.Errorf("got %+v, want %+v", c, want)
		}
		if !reflect.DeepEqual(shared, changedConfig()) {
			t.Errorf("a copy that shared its maps, slices and pointers became %+v", shared)
		}
	}
	c.Rate = math.NaN()
	optest.WantError(t, model.Save(path), `attachment "config"`, "NaN")
	optest.NoError(t, model.Load(path))
	if c.Rate != 1 || c.hidden != "kept" || c.Skipped != "kept" || c.Pointer.hidden != "kept" {
		t.Errorf("after a NaN, got %+v", c)
	}
}

func TestKeepBestLeavesUnexportedFields(t *testing.T) {
	model, attached := newModel(mlp()), part{hidden: "kept"}
	optest.NoError(t, model.Attach("part", &attached))
	loader := optest.Must(data.NewLoader(optest.Random32(1, 2, 4), optest.Random32(2, 2, 3)))
	optest.Must(train.New(model, loss.MSE(), solver.NewSGD(0.1)).Fit(t.Context(), loader, train.Epochs(3),
		train.KeepBest(tempFile(t, nil)), train.JudgeBy(func(e train.Epoch) float64 { return float64(e.Number) }),
		train.AfterStep(func(step int, _ float64) error {
			attached.Size = step
			return nil
		})))
	if attached != (part{1, "kept"}) {
		t.Errorf("got %+v", attached)
	}
}

func TestFailedLoadChangesNoAttachment(t *testing.T) {
	path, model, c := tempFile(t, nil), newModel(mlp()), savedConfig("")
	optest.NoError(t, model.Attach("config", &c))
	optest.NoError(t, model.Attach("last", new("text")))
	optest.NoError(t, model.Attach("extra", new(1)))
	optest.NoError(t, model.Save(path))
	other := newModel(mlp())
	c = changedConfig()
	optest.NoError(t, other.Attach("config", &c))
	optest.NoError(t, other.Attach("last", new(1)))
	optest.WantError(t, other.Load(path), `attachment "last"`)
	if !reflect.DeepEqual(c, changedConfig()) {
		t.Errorf("got %+v", c)
	}
	optest.NoError(t, other.Save(path))
	optest.WantError(t, nn.LoadAttachment(path, "extra", new(int)), "no attachment")
}

func TestLoadThenSaveKeepsMetadata(t *testing.T) {
	fileWith := func(metadata string) string {
		const weight = `"weight":{"dtype":"F32","shape":[1,1],"data_offsets":[0,4]}`
		return tempFile(t, safetensors(`{"__metadata__":{`+metadata+`},`+weight+`}`, 0, 0, 0, 0))
	}
	model, path := newModel(layers.NewDense(1, 1, layers.NoBias())), tempFile(t, nil)
	holds := func(want ...string) {
		t.Helper()
		content := string(optest.Must(os.ReadFile(path)))
		for _, text := range want {
			if text, absent := strings.CutPrefix(text, "!"); strings.Contains(content, text) == absent {
				t.Errorf("the file is %q; want %s absent: %v", content, text, absent)
			}
		}
	}
	optest.NoError(t, model.Load(fileWith(`"nn.attachment.a":"[1]","license":"MIT","format":"mlx","nn.checkpoint":"{}"`)))
	optest.NoError(t, model.Save(path))
	holds(`"nn.attachment.a":"[1]"`, `"license":"MIT"`, `"format":"pt"`, "!nn.checkpoint")

	objective := optest.Must(model.Objective(func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) { return s.Forward(in...) }))
	optest.NoError(t, objective.SaveCheckpoint(path, solver.NewSGD(1), nil))
	holds(`"nn.attachment.a":"[1]"`, `"license":"MIT"`)

	optest.NoError(t, model.Load(fileWith(`"nn.attachment.b":"2"`), nn.Partial()))
	optest.NoError(t, model.Attach("a", new(7)))
	optest.NoError(t, model.Save(path))
	holds(`"nn.attachment.a":"7"`, `"nn.attachment.b":"2"`, "license")

	optest.NoError(t, model.Load(fileWith(`"nn.attachment.c":"3"`)))
	optest.NoError(t, model.Save(path))
	holds(`"nn.attachment.a":"7"`, `"nn.attachment.c":"3"`, "!nn.attachment.b", "!license")
}
