package integer

import (
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

// Binary sets dst[i] = fn(a[i·aStep], b[i·bStep]). If fn divides, b has no zero.
func Binary[T dtype.Integers](fn kernel.IntegerOperator, dst, a, b []T, aStep, bStep int) {
	each := func(f func(x, y T) T) { // inlined, with f
		for i := range dst {
			dst[i] = f(a[i*aStep], b[i*bStep])
		}
	}
	switch fn {
	case kernel.IntMaximum:
		each(func(x, y T) T { return max(x, y) })
	case kernel.IntMinimum:
		each(func(x, y T) T { return min(x, y) })
	case kernel.IntAnd:
		each(func(x, y T) T { return x & y })
	case kernel.IntOr:
		each(func(x, y T) T { return x | y })
	case kernel.IntXor:
		each(func(x, y T) T { return x ^ y })
	case kernel.IntShiftLeft:
		each(func(x, y T) T { return x << uint64(y) })
	case kernel.IntShiftRight:
		each(func(x, y T) T { return x >> uint64(y) })
	case kernel.IntPower:
		each(power[T])
	case kernel.IntFMod:
		each(func(x, y T) T { return x % y })
	case kernel.IntMod:
		each(modulo[T])
	}
}

func power[T dtype.Integers](base, exponent T) T {
	if exponent < 0 {
		if base != 1 && base+1 != 0 {
			return 0
		}
		exponent &= 1
	}
	result := T(1)
	for ; exponent > 0; exponent, base = exponent>>1, base*base {
		if exponent&1 == 1 {
			result *= base
		}
	}
	return result
}

func modulo[T dtype.Integers](x, y T) T {
	rest := x % y
	if rest != 0 && (rest < 0) != (y < 0) {
		return rest + y
	}
	return rest
}
