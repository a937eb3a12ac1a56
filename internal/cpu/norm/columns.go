package norm

import (
	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/ints"
	"github.com/nn/nn/internal/kernel"
)

// Planes too short for a record each are taken as columns of the matrix [Batch, Channels·Plane].
// A record then stands for one channel in a run of samples.

const (
	shortPlane   = 128
	stripColumns = 512
	longestRun   = 256 // short sums round less
	shortestRun  = 16  // that is worth a record of its own
)

// records is the array of records, whose Batch counts runs. Unless byColumns, each run is one sample.
type records struct {
	kernel.Planes
	samples   int
	byColumns bool
}

func recordsOf(p kernel.Planes) records {
	r := records{Planes: p, samples: p.Batch}
	if r.byColumns = p.Groups == 0 && p.Plane < shortPlane && p.Batch*shortPlane >= shortestRun*p.Plane; r.byColumns {
		r.Batch = max(ints.CeilDiv(p.Batch, longestRun), min(pool.Workers(), p.Batch/shortestRun))
	}
	return r
}

func (r *records) count() int { return r.Batch * r.Channels }

// strip is neighbouring channels in a run of samples.
type strip struct {
	record, channels int // the first, and how many
	at, rows, stride int // in the matrix
	plane            int
}

func (s *strip) columns() int { return s.channels * s.plane }

// table has each field of a line for each column of a strip.
type table[T kernel.Float] [4][stripColumns]T

func eachStrip[T kernel.Float](r records, do func(s strip, t *table[T])) {
	together := stripColumns / r.Plane
	across := ints.CeilDiv(r.Channels, together)
	pool.For(r.Batch*across, 1<<13*r.Batch*across/(r.samples*r.Channels*r.Plane), func(from, to int) {
		loan := pool.Borrow[table[T]](1)
		defer loan.Return()
		loan.Data[0] = table[T]{} // stale bits past the last column could be slow denormals
		for i := from; i < to; i++ {
			first, end := pool.Span(r.samples, r.Batch, i/across)
			channel := i % across * together
			do(strip{i/across*r.Channels + channel, min(together, r.Channels-channel),
				(first*r.Channels + channel) * r.Plane, end - first, r.Channels * r.Plane, r.Plane}, &loan.Data[0])
		}
	})
}

// spread gives the columns of each channel one field of its record.
func spread[T kernel.Float](s *strip, columns *[stripColumns]T, fields []T, step int) {
	switch {
	case s.plane >= isa.Lanes[T]():
		for c := range s.channels {
			vec.Fill(columns[c*s.plane:][:s.plane], fields[c*step])
		}
	default:
		for i := range s.plane {
			for c := range s.channels {
				columns[c*s.plane+i] = fields[c*step]
			}
		}
	}
}

// collect sets one field of each record to scale times the sum of its columns.
func collect[T kernel.Float](s *strip, columns *[stripColumns]T, fields []T, step int, scale T) {
	for c := range s.channels {
		var sum T
		if own := columns[c*s.plane:][:s.plane]; len(own) >= 2*isa.Lanes[T]() {
			sum = vec.Sum(own)
		} else {
			for _, v := range own {
				sum += v
			}
		}
		fields[c*step] = sum * scale
	}
}

// What columnSums takes for g.
const (
	ofDeviations = iota
	ofGradients
	ofMaskedGradients
)

// columnSums is gradSums for the columns of a table.
func columnSums[T kernel.Float](s *strip, t *table[T], dSum, dy, y, x []T, of int) {
	clear(t[slopeField][:s.columns()])
	clear(t[offsetField][:s.columns()])
	if isa.Vector {
		columnSumsVector(&t[0][0], dSum, dy, y, x, s.rows, s.columns(), s.stride, of)
		return
	}
	for r := range s.rows {
		for c, mean := range t[meanField][:s.columns()] {
			i := r*s.stride + c
			g := x[i] - mean
			if of != ofDeviations {
				g = dy[i]
			}
			if of == ofMaskedGradients {
				if y[i] <= 0 {
					g = 0
				}
				dSum[i] = g
			}
			t[offsetField][c] += g
			t[slopeField][c] += g * (x[i] - mean)
		}
	}
}

func columnMoments[T kernel.Float](r records, pairs, x []T) {
	eachStrip(r, func(s strip, t *table[T]) {
		x, pairs, share := x[s.at:], pairs[2*s.record:], 1/T(s.rows*s.plane)
		spread(&s, &t[meanField], x, s.plane)
		columnSums(&s, t, nil, nil, nil, x, ofDeviations)
		collect(&s, &t[offsetField], pairs, 2, share)
		for c := range s.channels {
			pairs[2*c] += x[c*s.plane]
		}
		spread(&s, &t[meanField], pairs, 2)
		columnSums(&s, t, nil, nil, nil, x, ofDeviations)
		collect(&s, &t[slopeField], pairs[1:], 2, share)
	})
}

func columnGradSums[T kernel.Float](r records, lines []line[T], dSum, dy, y, x kernel.Buffer, masked bool) {
	eachStrip(r, func(s strip, t *table[T]) {
		own := fields(lines[s.record:])
		spread(&s, &t[meanField], own, len(t))
		columnSums(&s, t, from[T](dSum, s.at), from[T](dy, s.at), from[T](y, s.at), from[T](x, s.at), ofGradients+flag(masked))
		collect(&s, &t[slopeField], own[slopeField:], len(t), 1)
		collect(&s, &t[offsetField], own[offsetField:], len(t), 1)
	})
}

func mapColumns[T kernel.Float](r records, lines []line[T], ys, xs, others kernel.Buffer, floor T) {
	eachStrip(r, func(s strip, t *table[T]) {
		y, x, other := from[T](ys, s.at), from[T](xs, s.at), from[T](others, s.at)
		for field := range gainField + flag(other != nil) {
			spread(&s, &t[field], fields(lines[s.record:])[field:], len(t))
		}
		if isa.Vector {
			mapColumnsVector(&t[0][0], y, x, other, s.rows, s.columns(), s.stride, floor, flag(other != nil))
			return
		}
		for r := range s.rows {
			for c, mean := range t[meanField][:s.columns()] {
				i := r*s.stride + c
				sum := (x[i]-mean)*t[slopeField][c] + t[offsetField][c]
				if other != nil {
					sum += t[gainField][c] * other[i]
				}
				y[i] = max(sum, floor)
			}
		}
	})
}
