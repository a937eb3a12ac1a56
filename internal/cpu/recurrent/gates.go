package recurrent

import (
	"math"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/kernel"
)

// span is the size of one step of some sequences. In a row of gates, they start stride apart.
type span struct{ rows, units, stride int }

// forwardRows is one step of those sequences.
type forwardRows[T kernel.Float] struct {
	span
	starts            []int // of each input in table
	table, bias       []T
	product, previous matrix[T]
	h, c              matrix[T] // c is updated in place
	gates, extra      matrix[T] // outputs; gates may be product
}

// backwardRows is the same step in reverse.
type backwardRows[T kernel.Float] struct {
	span
	gates, extra, previous, dy matrix[T]
	// dh and dc hold the gradient of the state after the step, apart from dy, and are
	// replaced with that of the state before it, apart from what comes through the product.
	dh, dc matrix[T]
	dx, dp matrix[T] // outputs; dx may be gates
}

func tanh[T kernel.Float](x T) T    { return T(math.Tanh(float64(x))) }
func sigmoid[T kernel.Float](x T) T { return T(1 / (1 + math.Exp(-float64(x)))) }

func (r *forwardRows[T]) apply(cell kernel.Cell) {
	if isa.Vector {
		forwardVector(int(cell), r.rows, r.units, r.stride, &r.starts[0], &r.table[0], nil, &r.bias[0],
			r.product.start(), r.product.stride, r.previous.start(), r.previous.stride, r.h.start(), r.h.stride,
			r.c.start(), r.c.stride, r.gates.start(), r.gates.stride, r.extra.start(), r.extra.stride)
		return
	}
	for i := range r.rows {
		r.portable(cell, i)
	}
}

func (r *forwardRows[T]) portable(cell kernel.Cell, row int) {
	x, product, previous := r.table[r.starts[row]:], r.product.row(row), r.previous.row(row)
	h, c, gates, extra := r.h.row(row), r.c.row(row), r.gates.row(row), r.extra.row(row)
	for j := range r.units {
		input := func(gate int) T { return x[gate*r.stride+j] + r.bias[gate*r.stride+j] }
		sum := func(gate int) T { return input(gate) + product[gate*r.stride+j] }
		switch cell {
		case kernel.TanhCell:
			h[j] = tanh(sum(0))
			gates[j] = h[j]
		case kernel.ReLUCell:
			h[j] = max(sum(0), 0)
			gates[j] = h[j]
		case kernel.LSTMCell:
			i, f, g, o := sigmoid(sum(0)), sigmoid(sum(1)), tanh(sum(2)), sigmoid(sum(3))
			scatter(gates[j:], r.stride, i, f, g, o)
			extra[j], c[j] = c[j], f*c[j]+i*g
			h[j] = o * tanh(c[j])
		case kernel.GRUCell:
			reset, z, p := sigmoid(sum(0)), sigmoid(sum(1)), product[2*r.stride+j]
			n := tanh(input(2) + reset*p)
			scatter(gates[j:], r.stride, reset, z, n)
			extra[j], h[j] = p, n+z*(previous[j]-n)
		}
	}
}

func (r *backwardRows[T]) apply(cell kernel.Cell) {
	if isa.Vector {
		backwardVector(int(cell), r.rows, r.units, r.stride,
			r.gates.start(), r.gates.stride, r.extra.start(), r.extra.stride, r.previous.start(), r.previous.stride, r.dy.start(), r.dy.stride,
			r.dh.start(), r.dh.stride, r.dc.start(), r.dc.stride, r.dx.start(), r.dx.stride, r.dp.start(), r.dp.stride)
		return
	}
	for i := range r.rows {
		r.portable(cell, i)
	}
}

func (r *backwardRows[T]) portable(cell kernel.Cell, row int) {
	gates, extra, previous, dy := r.gates.row(row), r.extra.row(row), r.previous.row(row), r.dy.row(row)
	dhs, dcs, dx, dp := r.dh.row(row), r.dc.row(row), r.dx.row(row), r.dp.row(row)
	for j := range r.units {
		gate := func(i int) T { return gates[i*r.stride+j] }
		both := func(grads ...T) {
			scatter(dx[j:], r.stride, grads...)
			scatter(dp[j:], r.stride, grads...)
		}
		dh := dhs[j] + dy[j]
		dhs[j] = 0
		switch cell {
		case kernel.TanhCell:
			both(dh * (1 - gate(0)*gate(0)))
		case kernel.ReLUCell:
			if gate(0) <= 0 {
				dh = 0
			}
			both(dh)
		case kernel.LSTMCell:
			i, f, g, o, before := gate(0), gate(1), gate(2), gate(3), extra[j]
			squashed := tanh(f*before + i*g)
			dc := dcs[j] + dh*o*(1-squashed*squashed)
			both(dc*g*i*(1-i), dc*before*f*(1-f), dc*i*(1-g*g), dh*squashed*o*(1-o))
			dcs[j] = dc * f
		case kernel.GRUCell:
			reset, z, n := gate(0), gate(1), gate(2)
			dn := dh * (1 - z) * (1 - n*n)
			both(dn*extra[j]*reset*(1-reset), dh*(previous[j]-n)*z*(1-z), dn)
			dp[2*r.stride+j], dhs[j] = dn*reset, dh*z
		}
	}
}

func scatter[T kernel.Float](dst []T, stride int, values ...T) {
	for i, v := range values {
		dst[i*stride] = v
	}
}
