package notebook

import (
	"encoding/base64"
	"fmt"
	"html"
	"math"
	"strings"
	"sync"
	"time"
	"weak"
)

// Panel shows a fit in a cell: a bar, the last epoch's figures and the losses so far.
type Panel struct {
	show  func(map[string]any)
	shown time.Time
	chart chart

	before, reached float64 // epochs on the chart, of earlier fits and in all
	epochs          int
	started         time.Time
	startedAt       float64 // epochs, after the first step, which also compiles
	status, figures string
}

const redrawEvery = 250 * time.Millisecond

// panels has those of the latest cell that made one.
var panels struct {
	sync.Mutex
	cell    int
	byOwner map[any]*Panel
}

// PanelOf starts a fit of some epochs. An owner's fits in one cell share a panel, and go on with its curves.
func PanelOf[T any](owner *T, epochs int) *Panel {
	panels.Lock()
	defer panels.Unlock()
	if cell := kernel.Cell(); panels.byOwner == nil || cell != panels.cell {
		panels.cell, panels.byOwner = cell, map[any]*Panel{}
	}
	key := weak.Make(owner)
	if panels.byOwner[key] == nil {
		panels.byOwner[key] = &Panel{show: kernel.NewOutput()}
	}
	p := panels.byOwner[key]
	p.before, p.epochs, p.started = p.reached, epochs, time.Time{}
	return p
}

// Step records the loss of a batch. Both epoch and batch count from 1.
func (p *Panel) Step(epoch, batch, batches int, loss float64) {
	done := float64(epoch-1) + float64(batch)/float64(batches)
	p.reached = p.before + done
	p.chart.batches.add(p.reached, loss)
	if p.started.IsZero() {
		p.started, p.startedAt = time.Now(), done
	}
	if time.Since(p.shown) < redrawEvery {
		return
	}
	p.status = fmt.Sprintf("epoch %d/%d, batch %d/%d, loss %.4f", epoch, p.epochs, batch, batches, loss)
	if done > p.startedAt {
		left := time.Since(p.started).Seconds() * (float64(p.epochs) - done) / (done - p.startedAt)
		p.status += ", " + roughly(left) + " left"
	}
	p.draw(p.chart.svg())
}

func roughly(seconds float64) string {
	const day = 24 * 60 * 60
	if seconds >= 2*day {
		return fmt.Sprintf("%.0f days", seconds/day)
	}
	return (time.Duration(seconds+1) * time.Second).String()
}

// Epoch records an epoch's losses, and its figures as text. Without validation, that loss is NaN.
func (p *Panel) Epoch(number int, training, validation float64, figures string) {
	p.reached, p.figures = p.before+float64(number), figures
	p.chart.training.add(p.reached, training)
	p.chart.validation.add(p.reached, validation)
}

// End shows how the fit ended. The chart becomes an image, as Jupyter strips inline SVG from a notebook that
// someone else ran. Until then it is inline, which does not flicker.
func (p *Panel) End(err error) {
	p.status = fmt.Sprintf("finished %.0f/%d epochs", math.Floor(p.reached-p.before+1e-9), p.epochs)
	if err != nil {
		p.status = err.Error()
	}
	picture := p.chart.svg()
	if picture != "" {
		picture = `<img alt="loss by epoch" src="data:image/svg+xml;base64,` +
			base64.StdEncoding.EncodeToString([]byte(picture)) + `">`
	}
	p.draw(picture)
}

func (p *Panel) draw(picture string) {
	p.shown = time.Now()
	p.show(map[string]any{
		"text/plain": strings.TrimSpace(p.status + "\n" + p.figures),
		"text/html": fmt.Sprintf(`<div class="tex2jax_ignore mathjax_ignore">`+
			`<progress max="%d" value="%.3f"></progress> <code>%s<br>%s&nbsp;</code><br>%s</div>`,
			p.epochs, p.reached-p.before, html.EscapeString(p.status),
			html.EscapeString(p.figures), picture),
	})
}
