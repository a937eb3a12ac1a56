package eightbit

import (
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// job is a convolution in progress. Each output position is a row, and each output channel a column.
type job struct {
	kernel.ByteConv
	layout kernel.Panels
	x      image
	terms  []int
	ranges []kernel.Range
	method method
	ending ending

	y, residual grid

	rows                  int
	strips, bands, shares int  // rows are cut into strips, and the columns of all groups into bands
	byBands               bool // a core takes whole bands, and so reads only its part of the weights
}

// patch is the outputs of one strip and one band, and room to work on them.
type patch struct {
	sums, values, staged [patchRows * patchColumns]int32
	starts               [patchRows]int
	ranges               [patchRows]rowRange
	ranged               int // rows for which ranges holds the job's only one

	row, rows    int
	group, first int // first is a column of the group
	columns      int
}

// rowRange is a kernel.Range as the epilogue reads it.
type rowRange struct {
	scale     float32
	minusZero int32
}

func convolve(k kernel.ByteConv) error {
	j := &job{ByteConv: k, layout: k.Panels(), rows: k.Batch * k.Out.Volume(), ranges: rangesIn(k.Ranges), ending: endingOf(&k)}
	j.method = methodFor(j.layout)
	j.y, j.residual = gridOf(k.Y, k.OutChannels), gridOf(k.Residual, k.OutChannels)
	j.x = newImage(k.Window, k.Batch, k.InChannels, kernel.Elems[uint8](k.X))
	overruns := j.layout.RunLen%kernel.BlockTerms != 0
	if j.layout.Depthwise {
		overruns = k.InChannels%panel != 0 || j.method == byChannelDots && k.InChannels%patchColumns != 0
	}
	if j.x.hasPadding() || overruns || j.signed() {
		j.x.pad(func(image int) uint8 { return uint8(j.ranges[image*len(j.ranges)/j.Batch].Zero) }, j.signed())
		defer j.x.loan.Return()
	}
	terms := j.x.terms(j.layout.Runs, ints.CeilDiv(j.layout.RunLen, kernel.BlockTerms))
	defer terms.Return()
	j.terms = terms.Data
	j.divide()
	pool.RunWith(j.shares, 1, j.run)
	return nil
}

// signed reports whether the product takes signed bytes, as NEON's does.
func (j *job) signed() bool { return j.method == byDots && !isa.AVX2 }

func (j *job) divide() {
	workers, terms := pool.Workers(), j.layout.Terms()
	j.strips, j.bands = ints.CeilDiv(j.rows, patchRows), j.layout.Groups*ints.CeilDiv(j.layout.Columns, patchColumns)
	j.byBands = j.rows < patchRows || j.W.Size() > max(4*j.X.Len, 1<<20)
	if !j.byBands || j.bands%workers != 0 {
		j.strips = max(j.strips, min(ints.RoundUp(j.strips, workers), j.rows/(3*tileRows)))
	}
	const leastRows, epilogueTerms = tileRows, 16 // fewer rows wait for memory
	cost := max(j.rows/j.strips, leastRows) * patchColumns * (terms + epilogueTerms)
	grain := productGrain
	if j.method == byDots && isa.Wide {
		grain *= 4
	}
	j.shares = pool.Parts(j.strips*j.bands, ints.CeilDiv(grain, cost))
}

func (j *job) run(share int, scratch []patch) {
	p, last := &scratch[0], -1
	bands := j.bands / j.layout.Groups
	p.ranged = 0
	from, to := pool.Span(j.strips*j.bands, j.shares, share)
	for i := from; i < to; i++ {
		strip, band := i/j.bands, i%j.bands
		if j.byBands {
			strip, band = i%j.strips, i/j.strips
		}
		if strip != last {
			j.begin(p, strip)
			last = strip
		}
		p.group, p.first = band/bands, band%bands*patchColumns
		p.columns = min(patchColumns, j.layout.Columns-p.first)
		j.multiply(p)
		j.finish(p)
	}
}

// begin finds the window and the range of each row of a strip.
func (j *job) begin(p *patch, strip int) {
	from, to := pool.Span(ints.CeilDiv(j.rows, tileRows), j.strips, strip)
	p.row, p.rows = from*tileRows, min(to*tileRows, j.rows)-from*tileRows
	j.x.windows(p.starts[:p.rows], p.row)
	if len(j.ranges) == 1 {
		if p.rows <= p.ranged {
			return
		}
		p.ranged = p.rows
	}
	offset, each := int32(0), j.rows/len(j.ranges)
	if j.signed() {
		offset = 128
	}
	for i, part := 0, p.row/each; i < p.rows; part++ {
		r := rowRange{j.ranges[part].Scale, offset - int32(j.ranges[part].Zero)}
		for end := min((part+1)*each-p.row, p.rows); i < end; i++ {
			p.ranges[i] = r
		}
	}
}
