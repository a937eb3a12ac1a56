package main

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/onnx"
	"github.com/nn/nn/op"
)

// loadBody returns the network up to a value, or else without its last dense layer.
func loadBody(file, cut string) (*onnx.Network, error) {
	if cut != "" {
		return onnx.Load(file, onnx.UpTo(cut))
	}
	net, err := onnx.Load(file)
	if err != nil {
		return nil, err
	}
	for _, v := range slices.Backward(net.Values()) {
		if (v.Op == "Gemm" || v.Op == "MatMul") && len(v.Operands) > 0 {
			return net.Cut(v.Operands[0])
		}
	}
	return nil, errors.New("the network has no dense layer to replace; name a value with -cut")
}

// formatOf takes the sizes that the network's input fixes.
func formatOf(net *onnx.Network, side int) (data.ImageFormat, error) {
	inputs := net.Inputs()
	if len(inputs) != 1 || len(inputs[0].Axes) != 4 {
		return data.ImageFormat{}, fmt.Errorf("want one input, [batch, channels, height, width], but got\n%v", net.Summary())
	}
	length := func(axis int) int {
		if n := inputs[0].Axes[axis].Length; n > 0 {
			return n
		}
		return side
	}
	return data.ImageFormat{Gray: inputs[0].Axes[1].Length == 1, Height: length(2), Width: length(3)}, nil
}

// standardise gives colours the mean and the deviation on which ImageNet models are trained.
func standardise(x *nn.Node) (*nn.Node, error) {
	if x.Shape()[1] != 3 {
		return x, nil
	}
	perColour := func(values ...float32) *nn.Node {
		return nn.Must(op.Constant(x.Graph(), tensor.New(tensor.WithShape(3, 1, 1), tensor.WithBacking(values))))
	}
	return op.Div(nn.Must(op.Sub(x, perColour(0.485, 0.456, 0.406))), perColour(0.229, 0.224, 0.225))
}

// withHead runs the body once, to learn how many features it gives.
func withHead(body *onnx.Network, format data.ImageFormat, classes int, options ...nn.Option) (*nn.Model, error) {
	features := nn.Chain(layers.Func("standardise", standardise), body, layers.Flatten())
	probe, err := nn.NewModel(features, options...)
	if err != nil {
		return nil, err
	}
	channels := 3
	if format.Gray {
		channels = 1
	}
	y, err := probe.Predict(tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(1, channels, format.Height, format.Width)))
	if err != nil {
		return nil, err
	}
	return nn.NewModel(nn.Chain(features, layers.NewDense(y.Shape()[1], classes)), options...)
}
