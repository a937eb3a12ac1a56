package notebook

import (
	"context"
	"encoding/xml"
	"errors"
	"math"
	"strings"
	"testing"
)

// fakeKernel keeps what each output shows.
type fakeKernel struct {
	cell    int
	stop    func(error)
	outputs []map[string]any
}

func (k *fakeKernel) Cell() int { return k.cell }

func (k *fakeKernel) OnStop(stop func(error)) func() {
	k.stop = stop
	return func() { k.stop = nil }
}

func (k *fakeKernel) NewOutput() func(map[string]any) {
	at := len(k.outputs)
	k.outputs = append(k.outputs, nil)
	return func(data map[string]any) { k.outputs[at] = data }
}

func inNotebook(t *testing.T) *fakeKernel {
	k := new(fakeKernel)
	kernel, panels.byOwner = k, nil
	t.Cleanup(func() { kernel = nil })
	return k
}

func TestStopEndsTheContext(t *testing.T) {
	if ctx, _ := Stoppable(t.Context()); Running() || ctx != t.Context() {
		t.Error("outside a notebook, the context is another")
	}
	k, stopped := inNotebook(t), errors.New("stopped")
	ctx, release := Stoppable(context.Background())
	k.stop(stopped)
	release()
	if !errors.Is(context.Cause(ctx), stopped) || k.stop != nil {
		t.Errorf("the cause is %v, and the kernel was released: %v", context.Cause(ctx), k.stop == nil)
	}
}

func TestFitsShareAPanelByOwnerAndCell(t *testing.T) {
	k, a, b := inNotebook(t), new("a"), new("b")
	fit := func(owner *string) *Panel {
		p := PanelOf(owner, 1)
		p.Step(1, 1, 1, 0.5)
		p.Epoch(1, 0.5, math.NaN(), "<b>figures</b>")
		p.End(nil)
		return p
	}
	fit(a)
	fit(b)
	if points := fit(a).chart.training.points; len(k.outputs) != 2 || len(points) != 2 || points[1].x != 2 {
		t.Errorf("got %d outputs and the curve %v, want 2 and epochs 1 and 2", len(k.outputs), points)
	}
	k.cell++
	fit(a)
	if got := k.outputs[2]["text/plain"]; got != "finished 1/1 epochs\n<b>figures</b>" {
		t.Errorf("the next cell shows %q", got)
	}
	if page := k.outputs[2]["text/html"].(string); strings.Contains(page, "<b>") || !strings.Contains(page, "<img") {
		t.Errorf("want a chart and the figures as text, got %s", page)
	}
}

func TestASeriesStaysShortAndKeepsItsMean(t *testing.T) {
	var s series
	const n = 100_001
	for i := range n {
		s.add(float64(i), float64(i))
	}
	var sum, count float64
	for _, p := range s.points {
		sum, count = sum+p.y*p.n, count+p.n
	}
	if len(s.points) > maxPoints || len(s.points) < maxPoints/2 || count != n || math.Abs(sum/n-n/2) > 1e-6 {
		t.Errorf("%d points of %v values have the mean %v", len(s.points), count, sum/count)
	}
}

func TestAnyLossesAreDrawnWithinTheAxes(t *testing.T) {
	for _, losses := range [][]float64{{0}, {3, 3}, {2.3, 0.1}, {-5, 1e-9}, {1e308, -1e308}, {1, math.NaN(), math.Inf(1), 2}} {
		var c chart
		for i, loss := range losses {
			c.training.add(float64(i+1), loss)
		}
		var picture struct {
			Dots []struct {
				X float64 `xml:"cx,attr"`
				Y float64 `xml:"cy,attr"`
			} `xml:"circle"`
		}
		if err := xml.Unmarshal([]byte(c.svg()), &picture); err != nil || len(picture.Dots) != min(len(losses), 2) {
			t.Fatalf("%v: got %v, %v", losses, picture, err)
		}
		for _, dot := range picture.Dots {
			if !(dot.X >= left && dot.X <= right && dot.Y >= top && dot.Y <= bottom) {
				t.Errorf("%v: a dot is at %v", losses, dot)
			}
		}
	}
}
