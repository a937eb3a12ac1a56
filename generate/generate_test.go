package generate_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/generate"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/onehot"
	"github.com/nn/nn/rnn"
)

// A model whose best token is always the next number counts until it meets the stop token.
func ExampleTokens() {
	next := layers.NewEmbedding(5, 5)
	next.Weight.Init = nn.Constant(0)
	model, err := nn.NewModel(next)
	if err != nil {
		log.Fatal(err)
	}
	table, _ := nn.Tensor([][]float32{{0, 1, 0, 0, 0}, {0, 0, 1, 0, 0}, {0, 0, 0, 1, 0}, {0, 0, 0, 0, 1}, {1, 0, 0, 0, 0}})
	if err := next.Weight.Set(table); err != nil {
		log.Fatal(err)
	}
	fmt.Println(generate.Tokens(context.Background(), model.NewStream(), [][]int{{0}, {2}}, 10, generate.Stop(4)))
	// Output: [[1 2 3 4] [3 4]] <nil>
}

const kinds = 20

func transformer(steps int) nn.Layer {
	return nn.Chain(layers.NewEmbedding(kinds, 8), attention.NewPositions(steps, 8),
		attention.NewBlock(8, 2, 16, attention.Causal()), layers.NewDense(8, kinds))
}

// likeliest returns the token after a text, from a run on all of it.
func likeliest(model *nn.Model, x nn.Value) int {
	logits := optest.Floats(optest.Must(model.Predict(x)))
	logits = logits[len(logits)-kinds:]
	return slices.Index(logits, slices.Max(logits))
}

func asRow(text []int) nn.Value { return optest.Of(text, 1, len(text)) }

func equal(t *testing.T, got, want [][]int) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestGreedyMatchesWholeRuns(t *testing.T) {
	prompts := [][]int{{3}, {1, 2, 3, 4, 5, 6}, slices.Repeat([]int{7, 8, 9}, 175)}
	for _, d := range optest.Devices() {
		for _, c := range []struct {
			net     nn.Layer
			input   func(text []int) nn.Value
			options []generate.Option
		}{
			{transformer(600), asRow, nil},
			{nn.Chain(rnn.NewLSTM(kinds, 8), layers.NewDense(8, kinds, layers.NoBias())), func(text []int) nn.Value {
				return optest.Must(onehot.FromIndices(optest.Of(text, len(text), 1), kinds))
			}, []generate.Option{generate.OneHot(kinds), generate.StepsFirst()}},
		} {
			model, want := optest.Must(nn.NewModel(c.net, nn.Seed(1), nn.On(d))), make([][]int, len(prompts))
			for i, prompt := range prompts {
				for range 5 {
					want[i] = append(want[i], likeliest(model, c.input(slices.Concat(prompt, want[i]))))
				}
			}
			equal(t, optest.Must(generate.Tokens(t.Context(), optest.Must(model.Freeze()).NewStream(), prompts, 5, c.options...)), want)
		}
	}
}

func TestRowsStopApartAndGoOn(t *testing.T) {
	model, prompts := optest.Must(nn.NewModel(transformer(40), nn.Seed(1))), [][]int{{3, 1}, {12, 17}}
	want, stream := optest.Must(generate.Tokens(t.Context(), model.NewStream(), prompts, 20)), model.NewStream()
	seen := make([][]int, 2)
	note := generate.Each(func(row, token int) error {
		seen[row] = append(seen[row], token)
		return nil
	})
	first := optest.Must(generate.Tokens(t.Context(), stream, prompts, 10, generate.Stop(want[0][0]), note))
	equal(t, seen, first)
	if len(first[0]) != 1 || len(first[1]) == 1 {
		t.Fatalf("got %v from %v, want the first row to stop at once", first, want)
	}
	rest := optest.Must(generate.Tokens(t.Context(), stream, [][]int{first[0], first[1][len(first[1])-1:]}, 5))
	equal(t, rest, [][]int{want[0][1:][:5], want[1][len(first[1]):][:5]})
}

func TestWindowStartsAgainFromItsLatestHalf(t *testing.T) {
	model, text := optest.Must(nn.NewModel(transformer(6), nn.Seed(1))), []int{1, 2, 3, 4, 5, 6, 7, 8}
	got := optest.Must(generate.Tokens(t.Context(), model.NewStream(), [][]int{text}, 12, generate.Window(6)))
	for from := 2; len(text) < 20; text = append(text, likeliest(model, asRow(text[from:]))) {
		if len(text)-from > 6 {
			from = len(text) - 3
		}
	}
	equal(t, got, [][]int{text[8:]})
	got, err := generate.Tokens(t.Context(), model.NewStream(), [][]int{{1, 2}}, 12)
	if optest.WantError(t, err, "positions for only 6"); len(got[0]) != 5 {
		t.Fatalf("got %v with the error, want the 5 tokens before it", got)
	}
}

func TestWindowRefusesToLoseAnEarlierTurn(t *testing.T) {
	stream := optest.Must(nn.NewModel(transformer(6))).NewStream()
	first := optest.Must(generate.Tokens(t.Context(), stream, [][]int{{1, 2, 3, 4, 5, 6}}, 1, generate.Window(6)))
	_, err := generate.Tokens(t.Context(), stream, first, 1, generate.Window(6))
	optest.WantError(t, err, "the 6 that the stream holds", "Reset")
	equal(t, [][]int{stream.Lengths()}, [][]int{{6}})
}

func TestPromptsAreReadAlsoForNoTokens(t *testing.T) {
	stream := optest.Must(nn.NewModel(transformer(6))).NewStream()
	equal(t, optest.Must(generate.Tokens(t.Context(), stream, nil, 3)), nil)
	equal(t, optest.Must(generate.Tokens(t.Context(), stream, [][]int{{1, 2, 3}, {4}}, 0)), [][]int{{}, {}})
	equal(t, [][]int{stream.Lengths()}, [][]int{{2, 0}})
}

func TestCancellingKeepsTheTokensSoFar(t *testing.T) {
	model := optest.Must(nn.NewModel(transformer(40)))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	got, err := generate.Tokens(ctx, model.NewStream(), [][]int{{1}}, 20, generate.Each(func(_, _ int) error { cancel(); return nil }))
	if !errors.Is(err, context.Canceled) || len(got[0]) != 1 {
		t.Fatalf("got %v and %v", got, err)
	}
}

// constant returns a stream whose logits are always the logarithms of the weights.
func constant(weights ...float64) *nn.Stream {
	table := layers.NewEmbedding(len(weights), len(weights))
	model := optest.Must(nn.NewModel(table))
	for i, w := range weights {
		weights[i] = math.Log(w)
	}
	if err := table.Weight.Set(optest.Of(slices.Repeat(weights, len(weights)), len(weights), len(weights))); err != nil {
		panic(err)
	}
	return model.NewStream()
}

func TestDrawsFollowTheirDistributions(t *testing.T) {
	const rows, draws = 100, 100
	for name, c := range map[string]struct {
		options []generate.Option
		want    []float64
	}{
		"temperature 0":   {[]generate.Option{generate.Temperature(0), generate.TopK(3)}, []float64{0, 0, 0, 1, 0}},
		"temperature 1":   {[]generate.Option{generate.Temperature(1)}, []float64{.1, .3, 0, .4, .2}},
		"temperature 0.5": {[]generate.Option{generate.Temperature(.5)}, []float64{1. / 30, 9. / 30, 0, 16. / 30, 4. / 30}},
		"top-k 1":         {[]generate.Option{generate.TopK(1)}, []float64{0, 0, 0, 1, 0}},
		"top-k 2":         {[]generate.Option{generate.TopK(2)}, []float64{0, 3. / 7, 0, 4. / 7, 0}},
		"top-p":           {[]generate.Option{generate.TopP(.75)}, []float64{0, 3. / 9, 0, 4. / 9, 2. / 9}},
		"both":            {[]generate.Option{generate.TopK(3), generate.TopP(.75)}, []float64{0, 3. / 7, 0, 4. / 7, 0}},
	} {
		draw := func() [][]int {
			prompts := slices.Repeat([][]int{{0}}, rows)
			return optest.Must(generate.Tokens(t.Context(), constant(1, 3, 0, 4, 2), prompts, draws, append(c.options, generate.Seed(1))...))
		}
		tokens, shares := draw(), make([]float64, len(c.want))
		equal(t, draw(), tokens)
		for _, token := range slices.Concat(tokens...) {
			shares[token] += 1. / rows / draws
		}
		for i, want := range c.want {
			if math.Abs(shares[i]-want) > 0.02 || want == 0 && shares[i] != 0 {
				t.Fatalf("%s: the shares are %.3f, want %.3f", name, shares, c.want)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	model, prompts := optest.Must(nn.NewModel(transformer(40))), [][]int{{1}, {2}}
	for want, option := range map[string]generate.Option{
		"temperature is -1": generate.Temperature(-1), "top-k is 0": generate.TopK(0), "top-p is NaN": generate.TopP(math.NaN()),
		"window is 0": generate.Window(0), "StepsFirst must match": generate.StepsFirst(),
	} {
		_, err := generate.Tokens(t.Context(), model.NewStream(), prompts, 1, option)
		optest.WantError(t, err, want)
	}
	_, err := generate.Tokens(t.Context(), model.NewStream(), [][]int{{1}, {}}, 1)
	optest.WantError(t, err, "prompt 1 is empty")
	_, err = generate.Tokens(t.Context(), model.NewStream(), [][]int{{1, 2, 3}}, 1, generate.StepsFirst())
	optest.WantError(t, err, "StepsFirst must match")
	_, err = generate.Tokens(t.Context(), constant(1, -1, 2), prompts, 1)
	optest.WantError(t, err, "logit is NaN")
}
