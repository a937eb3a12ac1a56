package dtype

import "gorgonia.org/tensor"

// Sized returns the type that files store dt as: for int, uint and uintptr, the integer type of their size.
func Sized(dt tensor.Dtype) tensor.Dtype {
	if row := Info(dt); row.Safetensors == "" && row.Kind&Integer != 0 {
		for _, other := range All(row.Kind) {
			if other.Size() == dt.Size() {
				return other
			}
		}
	}
	return dt
}
