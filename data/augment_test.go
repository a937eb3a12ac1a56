package data_test

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/onehot"
)

func transformed(t data.Transform, seed uint64, sample ...data.Value) ([]data.Value, error) {
	return t(sample, rand.New(rand.NewPCG(seed, 0)))
}

func TestTransformsMatchTorchvision(t *testing.T) {
	pixels := make([]float32, 35)
	for i := range pixels {
		pixels[i] = float32(i * 7 % 11)
	}
	x := optest.Of(pixels, 1, 5, 7)
	for name, c := range map[string]struct {
		transform data.Transform
		in, want  data.Value
	}{
		"shrink": {data.Resize(2), x, optest.Of([]float32{4.813954, 4.848837, 4.825581, 4.872093}, 1, 2, 2)},
		"stretch": {data.ResizeTo(3, 9), x, optest.Of([]float32{
			2.142857, 3.666667, 4.746032, 5.650794, 7.428572, 4.317461, 3.825397, 4.904762, 6.428572,
			7.555556, 4.888889, 3.950617, 4.91358, 6.555556, 5.345679, 4.135802, 4.148149, 5.555555,
			6.857142, 4.190475, 3.174603, 4.079366, 5.857142, 6.412698, 4.349206, 3.333334, 4.857142}, 1, 3, 9)},
		"nearest":   {data.ResizeTo(2, 3), optest.Must(data.Convert(x, tensor.Int)), optest.Of([]int{1, 4, 7, 0, 3, 6}, 1, 2, 3)},
		"crop":      {data.CenterCrop(2, 4), x, optest.Of([]float32{2, 9, 5, 1, 7, 3, 10, 6}, 1, 2, 4)},
		"pad":       {data.CenterCrop(8, 2), x, optest.Of([]float32{0, 0, 3, 10, 8, 4, 2, 9, 7, 3, 1, 8, 0, 0, 0, 0}, 1, 8, 2)},
		"to float":  {data.ToFloat(), optest.Of([]uint8{51, 255}, 1, 2), optest.Of([]float32{0.2, 1}, 1, 2)},
		"normalize": {data.Normalize([]float64{1, 2}, []float64{2, 4}), optest.Of([]float64{1, 2, 3, 4}, 2, 1, 2), optest.Of([]float64{0, 0.5, 0.25, 0.5}, 2, 1, 2)},
	} {
		optest.Close(t, name, optest.Must(transformed(c.transform, 1, c.in))[0], c.want, 1e-6)
	}
}

func TestRandomTransformsReachEachOutcomeAndKeepMasksInStep(t *testing.T) {
	x, mask := optest.Of([]float32{1, 2, 3, 4}, 1, 2, 2), optest.Must(onehot.FromIndices(optest.Of([]int{1, 2, 3, 4}, 2, 2), 5))
	for want, transform := range map[string]data.Transform{
		"[1 2 3 4][2 1 4 3]":                  data.RandomFlip(),
		"[1 2 3 4][3 4 1 2]":                  data.RandomVerticalFlip(),
		"[1 3][2 4]":                          data.RandomCrop(2, 1, 0),
		"[0 0 0][0 1 2][0 3 4][1 2 0][3 4 0]": data.RandomCrop(1, 3, 1),
	} {
		var got []string
		for seed := range uint64(100) {
			out := optest.Must(transformed(data.On(transform, 0, 1), seed, x, mask))
			if _, hot := out[1].(*onehot.Array); !hot || !slices.Equal(ints(out[0]), ints(out[1])) {
				t.Fatalf("the image became %v and its mask %v", out[0], out[1])
			}
			got = append(got, fmt.Sprint(ints(out[0])))
		}
		if slices.Sort(got); strings.Join(slices.Compact(got), "") != want {
			t.Errorf("got the outcomes %v, want %s", got, want)
		}
	}
}

func TestRandomResizedCropTakesWindowsOfTheStatedAreaAndAspect(t *testing.T) {
	const side = 60
	places, least, most := optest.Of(upTo(side*side), side, side), 1.0, 0.0
	for seed := range uint64(200) {
		corners := ints(optest.Must(transformed(data.RandomResizedCrop(side, side, 0.25), seed, places))[0])
		span := corners[len(corners)-1] - corners[0]
		height, width := float64(span/side+1), float64(span%side+1)
		if least, most = min(least, height*width/side/side), max(most, height*width/side/side); max(height/width, width/height) > 1.38 {
			t.Fatalf("a window is %v by %v", height, width)
		}
	}
	if least < 0.24 || least > 0.3 || most < 0.9 {
		t.Fatalf("the windows have %v to %v of the area", least, most)
	}
}

func TestTransformsRefuseWhatTheyCannotDo(t *testing.T) {
	for want, transform := range map[string]data.Transform{
		"does not fit":     data.RandomCrop(5, 5, 1),
		"height 0":         data.CenterCrop(0, 1),
		"at most":          data.Resize(1 << 20),
		"2 means":          data.Normalize([]float64{0, 0}, []float64{1, 1}),
		"the deviation 0":  data.Normalize([]float64{0}, []float64{0}),
		"want uint8":       data.ToFloat(),
		"least area is 0":  data.RandomResizedCrop(1, 1, 0),
		"no array 1 among": data.On(data.RandomFlip(), 1),
	} {
		_, err := transformed(transform, 1, optest.Random32(1, 3, 2, 2))
		optest.WantError(t, err, want)
	}
}

func TestImagesKeepTheirAspect(t *testing.T) {
	dir := t.TempDir()
	optest.NoError(t, os.Mkdir(filepath.Join(dir, "class"), 0o700))
	write := func(name string, width int, pixels ...uint8) string {
		var file bytes.Buffer
		optest.NoError(t, png.Encode(&file, &image.Gray{Pix: pixels, Stride: width, Rect: image.Rect(0, 0, width, len(pixels)/width)}))
		path := filepath.Join(dir, "class", name)
		optest.NoError(t, os.WriteFile(path, file.Bytes(), 0o600))
		return path
	}
	wide, _ := write("a.png", 3, 0, 51, 102), write("b.png", 1, 0, 204, 0)
	for format, want := range map[data.ImageFormat]*tensor.Dense{
		{Height: 1, Width: 1, Fit: data.Cover}:   optest.Of([]float32{0.2}, 1, 1, 1, 1),
		{Height: 3, Width: 3, Fit: data.Contain}: optest.Of([]float32{1, 1, 1, 0, 0.2, 0.4, 1, 1, 1}, 1, 1, 3, 3),
		{Fit: data.Original}:                     optest.Of([]float32{0, 0.2, 0.4}, 1, 1, 1, 3),
	} {
		format.Gray = true
		optest.Close(t, fmt.Sprint(format), optest.Must(data.LoadImages(format, wide)), want, 1e-6)
	}
	folder, _, err := data.ImageFolder(dir, data.ImageFormat{Fit: data.Original, Gray: true})
	optest.NoError(t, err)
	_, err = folder.Batch([]int{0, 1})
	optest.WantError(t, err, "data.Map")
	cropped := optest.Must(data.Map(folder, data.Resize(1), data.CenterCrop(1, 1)))
	optest.Close(t, "the crops", optest.Must(cropped.Batch([]int{0, 1}))[0], optest.Of([]float32{0.2, 0.8}, 2, 1, 1, 1), 1e-6)
	mean, std, err := data.MeanStd(cropped, 1)
	optest.NoError(t, err)
	optest.Close(t, "mean and deviation", optest.Of(append(mean, std...), 2), optest.Of([]float64{0.5, 0.3}, 2), 1e-6)
}
