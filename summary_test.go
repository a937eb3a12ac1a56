package nn_test

import (
	"strings"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
)

func TestModelInANotebook(t *testing.T) {
	model := newModel(nn.Chain(layers.NewDense(2, 3), layers.Func("<script>", func(x *nn.Node) (*nn.Node, error) { return x, nil })))
	for want, shown := range map[string]map[string]any{
		">&lt;script&gt;<": optest.Must(model.Summary(optest.Random32(1, 1, 2))).SimpleRender(),
		">0.weight<":       model.SimpleRender(),
		">no summary<":     new(nn.Model).SimpleRender(),
	} {
		if html := shown["text/html"].(string); !strings.Contains(html, want) {
			t.Errorf("no %s in %s", want, html)
		}
	}
}

// countingParams counts the calls of its layer's Params.
type countingParams struct {
	nn.Layer
	calls *int
}

func (l countingParams) Params() []nn.NamedParam {
	*l.calls++
	return l.Layer.Params()
}

func TestSummaryOfNestedChainsListsEachLayerTwiceAtMost(t *testing.T) {
	const depth = 50
	calls, tied, net := 0, layers.NewDense(2, 2), nn.Chain()
	for range depth {
		net = nn.Chain(net, tied, countingParams{layers.NewDense(2, 2), &calls})
	}
	model := newModel(net)
	calls = 0
	rows := optest.Must(model.Summary(optest.Random32(1, 1, 2))).Rows
	if calls > 2*depth {
		t.Errorf("Params was called %d times for %d layers", calls, depth)
	}
	for i, row := range rows[:depth-1] { // the chains, from the outermost
		if want := 6 * (depth - i); row.Params != want {
			t.Errorf("chain %d has %d parameters, want %d", i, row.Params, want)
		}
	}
}
