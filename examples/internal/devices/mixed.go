package devices

import "github.com/nn/nn"

// MixedUsage describes the flag -mixed.
const MixedUsage = "multiply in bfloat16, if the device is faster so"

// MixedIf returns nn.Mixed, or else the nil option, which does nothing.
func MixedIf(mixed bool) nn.Option {
	if mixed {
		return nn.Mixed()
	}
	return nil
}
