package onnx_test

import (
	"bytes"
	"fmt"
	"log"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/testkit/onnxtest"
	"github.com/nn/nn/onnx"
)

func ExampleRead() {
	file := bytes.NewReader(onnxtest.File(onnxtest.Classifier())) // or onnx.Load("model.onnx")
	net, err := onnx.Read(file)
	if err != nil {
		log.Fatal(err)
	}
	model, err := nn.NewNetworkModel(net)
	if err != nil {
		log.Fatal(err)
	}
	outputs, err := model.Run(nil, tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(5, 3, 8, 8)))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(net.Inputs()[0].Axes[0].Name, net.Outputs()[0].Name, outputs[0].Shape())
	// Output: batch scores (5, 4)
}
