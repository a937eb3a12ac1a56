package dtype

import (
	"math"
	"reflect"
	"testing"
	"unsafe"

	"gorgonia.org/tensor"
)

func TestTagsFindTheirRows(t *testing.T) {
	for _, r := range table {
		for tag, found := range map[any]func() (tensor.Dtype, bool){
			r.Safetensors: func() (tensor.Dtype, bool) { return FromSafetensors(r.Safetensors) },
			r.NPY:         func() (tensor.Dtype, bool) { return FromNPY(r.NPY) },
			r.IDX:         func() (tensor.Dtype, bool) { return FromIDX(r.IDX) },
		} {
			if dt, ok := found(); ok == reflect.ValueOf(tag).IsZero() || ok && dt != r.Type {
				t.Errorf("tag %v of %s finds %v", tag, r.Name, dt.Type)
			}
		}
	}
}

func TestAUsersTypeHasNoRow(t *testing.T) {
	type metres float32
	for _, dt := range []tensor.Dtype{Of[metres](), Of[*int](), tensor.String, {}} {
		if IsPlain(dt) {
			t.Errorf("%v is in the table", dt.Type)
		}
	}
}

func converted[D, S any](src ...S) []D {
	dst := make([]D, len(src))
	Convert(Of[D](), unsafe.Pointer(&dst[0]), Of[S](), unsafe.Pointer(&src[0]), len(src))
	return dst
}

func TestEveryPairOfTypesConverts(t *testing.T) {
	want := make([]uint8, 700)
	for i := range want {
		want[i] = uint8(i % 3 % 2)
	}
	p, q := make([]complex128, len(want)), make([]complex128, len(want))
	for _, from := range All(Plain) {
		for _, to := range All(Plain) {
			got := make([]uint8, len(want))
			Convert(from, unsafe.Pointer(&p[0]), tensor.Uint8, unsafe.Pointer(&want[0]), len(want))
			Convert(to, unsafe.Pointer(&q[0]), from, unsafe.Pointer(&p[0]), len(want))
			Convert(tensor.Uint8, unsafe.Pointer(&got[0]), to, unsafe.Pointer(&q[0]), len(want))
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%v to %v changes zeros and ones", from, to)
			}
		}
	}
	if got := converted[bool](0, 1i, complex(math.NaN(), 0)); !reflect.DeepEqual(got, []bool{false, true, true}) {
		t.Errorf("complex numbers are %v", got)
	}
}

// checkRounding tries each finite positive half, and the floats around the middle between it and the next.
func checkRounding[H interface {
	~uint16
	Float32() float32
}](t *testing.T, one, infinity H) {
	if one.Float32() != 1 || !math.IsInf(float64(infinity.Float32()), 1) {
		t.Errorf("one and infinity are %v and %v", one.Float32(), infinity.Float32())
	}
	for h := range infinity - 1 {
		low, high := h.Float32(), (h + 1).Float32()
		middle := low + (high-low)/2
		got := converted[H](low, -low, math.Nextafter32(middle, low), middle, math.Nextafter32(middle, high))
		if want := []H{h, h | 0x8000, h, h + h&1, h + 1}; !reflect.DeepEqual(got, want) {
			t.Fatalf("around %v got %x, want %x", middle, got, want)
		}
	}
	rounded := converted[H](math.MaxFloat32, math.Float32frombits(0x7fffffff), math.Float32frombits(0x7f800001))
	ends := converted[float64](rounded...)
	if !math.IsInf(ends[0], 1) || !math.IsNaN(ends[1]) || !math.IsNaN(ends[2]) {
		t.Errorf("the largest float and two NaNs become %v", ends)
	}
}

func TestHalvesRoundToTheNearestEven(t *testing.T) {
	checkRounding[Float16](t, 0x3c00, 0x7c00)
	checkRounding[BFloat16](t, 0x3f80, 0x7f80)
}
