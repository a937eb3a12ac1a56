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
