package device_test

import (
	"fmt"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/testkit/optest"
)

func TestTransfersCopy(t *testing.T) {
	for _, d := range optest.Devices() {
		host := optest.Of([]float32{1, 2}, 2)
		there := optest.Must(d.Upload(host))
		host.Set(0, float32(9))
		optest.Must(there.Download()).Set(1, float32(9))
		optest.Close(t, d.String(), optest.Must(there.Download()), optest.Of([]float64{1, 2}, 2), 0)

		zeros := optest.Must(d.Zeros(tensor.Float32, 2))
		optest.NoError(t, zeros.CopyTo(host))
		optest.Close(t, "zeros", host, optest.Of([]float64{0, 0}, 2), 0)
		optest.WantError(t, zeros.CopyTo(optest.Of([]float64{1, 2}, 2)), "float32 [2]", "float64 [2]")
	}
}

func TestBadArrays(t *testing.T) {
	_, err := device.FromSlice([]int{1, 2, 3}, 2, 2)
	optest.WantError(t, err, "[2 2]", "4 elements, got 3")
	_, err = optest.Must(device.FromSlice([]int{1, 2}, 2)).At(2)
	optest.WantError(t, err, "[2]", "outside")
	_, err = device.CPU().Zeros(tensor.Float32, 3, -1)
	optest.WantError(t, err, "[3 -1]")
	_, err = new(device.Array).Download()
	optest.WantError(t, err, "empty")
}

func ExampleDevice_Upload() {
	on := device.CPU() // or cuda.Open(0)
	x, _ := on.Upload(tensor.New(tensor.WithShape(3), tensor.WithBacking([]float32{1, 2, 3})))
	back, _ := x.Download()
	fmt.Println(x.Device(), back.Float32s())
	// Output: cpu [1 2 3]
}
