package train

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/nn/nn/internal/notebook"
)

// progress is where Fit reports. The zero value is silent.
type progress struct {
	w        io.Writer
	terminal bool
	inCell   bool // as a panel in a notebook
	panel    *notebook.Panel
}

func progressTo(w io.Writer) progress {
	f, isFile := w.(*os.File)
	return progress{w: w, terminal: isFile && term.IsTerminal(int(f.Fd()))}
}

func defaultProgress() progress {
	if notebook.Running() {
		return progress{inCell: true}
	}
	if p := progressTo(os.Stderr); p.terminal {
		return p
	}
	return progress{}
}

func (p progress) report(e Epoch) {
	if p.w != nil {
		_, _ = fmt.Fprintln(p.w, e)
	}
}

// bar is the progress of one epoch. The zero value draws nothing.
type bar struct {
	drawn *progressbar.ProgressBar
	title string
	done  int
	last  time.Time
}

const redrawEvery = 100 * time.Millisecond

func (p progress) start(epoch, epochs, batches, done int) *bar {
	if !p.terminal {
		return new(bar)
	}
	return &bar{done: done, title: fmt.Sprintf("epoch %d/%d", epoch, epochs), drawn: progressbar.NewOptions(batches,
		progressbar.OptionSetWriter(p.w), progressbar.OptionShowCount(), progressbar.OptionSetWidth(24), progressbar.OptionClearOnFinish())}
}

func (b *bar) advance(loss float64) {
	if b.done++; b.drawn != nil && time.Since(b.last) >= redrawEvery {
		b.last = time.Now()
		b.drawn.Describe(fmt.Sprintf("%s loss %.4f", b.title, loss))
		_ = b.drawn.Set(b.done)
	}
}

func (b *bar) stop() {
	if b.drawn != nil {
		_ = b.drawn.Clear()
		b.drawn = nil
	}
}
