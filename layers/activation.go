package layers

import (
	"fmt"

	"github.com/nn/nn"
	"github.com/nn/nn/op"
)

// ReLU applies max(x, 0) to each element.
func ReLU() nn.Layer { return Func("ReLU", op.ReLU) }

// Tanh applies the hyperbolic tangent to each element.
func Tanh() nn.Layer { return Func("Tanh", op.Tanh) }

// Sigmoid applies 1/(1+exp(-x)) to each element.
func Sigmoid() nn.Layer { return Func("Sigmoid", op.Sigmoid) }

// LeakyReLU applies x above 0, and slope·x elsewhere. PyTorch's default slope is 0.01.
func LeakyReLU(slope float64) nn.Layer { return funcWith("LeakyReLU", op.LeakyReLU, slope) }

// ELU applies x above 0, and alpha·(e^x - 1) elsewhere. PyTorch's default alpha is 1.
func ELU(alpha float64) nn.Layer { return funcWith("ELU", op.ELU, alpha) }

// GELU applies x·(1 + erf(x/√2))/2 to each element.
func GELU() nn.Layer { return Func("GELU", op.GELU) }

// SiLU applies x·sigmoid(x) to each element.
func SiLU() nn.Layer { return Func("SiLU", op.SiLU) }

// Softplus applies log(1 + e^x) to each element.
func Softplus() nn.Layer { return Func("Softplus", op.Softplus) }

// GELUTanh applies the form of [GELU] with tanh, PyTorch's approximate="tanh".
func GELUTanh() nn.Layer { return Func("GELUTanh", op.GELUTanh) }

// SELU applies 1.0507 times [ELU] with an alpha of 1.6733.
func SELU() nn.Layer { return Func("SELU", op.SELU) }

// Mish applies x·tanh(softplus(x)) to each element.
func Mish() nn.Layer { return Func("Mish", op.Mish) }

// HardSigmoid applies x/6 + 1/2, limited to [0, 1].
func HardSigmoid() nn.Layer { return Func("HardSigmoid", op.HardSigmoid) }

// HardSwish applies x times [HardSigmoid] of x.
func HardSwish() nn.Layer { return Func("HardSwish", op.HardSwish) }

// LogSigmoid applies log(sigmoid(x)) to each element.
func LogSigmoid() nn.Layer { return Func("LogSigmoid", op.LogSigmoid) }

// GLU halves axis: it applies a·sigmoid(b) to the halves a and b. PyTorch's default axis is -1.
func GLU(axis int) nn.Layer { return funcWith("GLU", op.GLU, axis) }

// Softmax applies exp(x)/Σ exp(x) along axis. Leave it out before loss.CrossEntropy, which takes logits.
func Softmax(axis int) nn.Layer { return funcWith("Softmax", op.Softmax, axis) }

// LogSoftmax applies the logarithm of [Softmax].
func LogSoftmax(axis int) nn.Layer { return funcWith("LogSoftmax", op.LogSoftmax, axis) }

// funcWith is Func for an op with one setting.
func funcWith[S any](name string, f func(*nn.Node, S) (*nn.Node, error), setting S) nn.Layer {
	return Func(fmt.Sprint(name, " ", setting), func(x *nn.Node) (*nn.Node, error) { return f(x, setting) })
}
