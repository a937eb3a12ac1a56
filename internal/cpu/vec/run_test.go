package vec

import (
	"slices"
	"testing"
	"unsafe"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/kernel"
)

func TestRunMatchesBinaryRows(t *testing.T) {
	onEachPath(t, runMatchesBinaryRows[float32], runMatchesBinaryRows[float64])
}

func runMatchesBinaryRows[T Float](t *testing.T) {
	if !isa.Vector {
		return // Run has no portable form
	}
	const rows, untouched = 2, -1
	for _, width := range []int{1, 8, 35, 192, 277} {
		x, y := make([]T, rows*width), make([]T, rows*width)
		for i := range x {
			x[i], y[i] = T(i)/7+1, 3/T(i+2)
		}
		stream := func(data []T) Stream { return Stream{unsafe.Pointer(&data[0]), width * int(unsafe.Sizeof(x[0]))} }
		for variant := range 8 * (int(kernel.Div) + 1) {
			fn, xStep, yStep, swapped := kernel.Operator(variant>>3), variant&1, variant>>1&1, variant&4 != 0
			want := slices.Repeat([]T{untouched}, rows*width+1)
			got := slices.Clone(want)
			a, b := Operand[T]{x, width, xStep}, Operand[T]{y, width, yStep}
			if swapped {
				a, b = b, a
			}
			BinaryRows(fn, want, rows, width, a, b)
			Mul(want[:rows*width], want, want)
			code := []Move{Load(1, xStep == 0), Apply(fn, 2, yStep == 0, swapped), Square(), Store(0), {}}
			Run[T](code, []Stream{stream(got), stream(x), stream(y)}, rows, width)
			if !slices.Equal(got, want) {
				t.Fatalf("%v on rows of %d, variant %d: got %v, want %v", fn, width, variant, got, want)
			}
		}
	}
}
