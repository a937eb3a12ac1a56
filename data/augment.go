package data

import (
	"errors"
	"image"
	"math"
	"math/rand/v2"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// planes is an array [..., height, width]: an image, or a mask of classes.
type planes struct{ array.Array }

func (p planes) size() image.Point { return image.Pt(p.Shape[p.Rank()-1], p.Shape[p.Rank()-2]) }

func (p planes) count() int { return array.Product(p.Shape[:p.Rank()-2]) }

// blank returns as many planes of zeros, of another size.
func (p planes) blank(size image.Point) planes {
	checkSize(size.Y, size.X)
	spec := p.Spec
	spec.Shape = array.Append(p.Shape[:p.Rank()-2], size.Y, size.X)
	return planes{fail.Must(array.Zeros(array.Host, spec))}
}

// crop takes what lies outside the planes as zeros.
func (p planes) crop(window image.Rectangle) planes {
	size, elem := p.size(), int(p.Dtype.Size())
	out, inside := p.blank(window.Size()), window.Intersect(image.Rectangle{Max: size})
	dst, src := out.Buffer.Bytes(), p.Buffer.Bytes()
	for plane := range p.count() {
		for y := inside.Min.Y; y < inside.Max.Y; y++ {
			to := (plane*window.Dy()+y-window.Min.Y)*window.Dx() + inside.Min.X - window.Min.X
			from := (plane*size.Y+y)*size.X + inside.Min.X
			copy(dst[to*elem:][:inside.Dx()*elem], src[from*elem:])
		}
	}
	return out
}

// flip reverses the last axis or the one before it.
func (p planes) flip(axis int) planes {
	out, at := p.blank(p.size()), p.Rank()+axis
	reversed := make([]int, p.Shape[at])
	for i := range reversed {
		reversed[i] = len(reversed) - 1 - i
	}
	gatherInto(out.Buffer, p.Array, at, kernel.HostBuffer(reversed))
	return out
}

// onImage returns the transform that changes the first array of a sample.
func onImage(name string, change func(p planes, r *rand.Rand) planes) Transform {
	return func(sample []Value, r *rand.Rand) (_ []Value, err error) {
		defer fail.Guard(name, &err)
		if len(sample) == 0 || r == nil {
			return nil, errors.New("want a sample with an image, and random numbers")
		}
		a := hostArray(0, sample[0])
		if a.Rank() < 2 || a.IsEmpty() {
			fail.Shape.With("the image is %v, want [..., height, width] with no axis of length 0", a.Spec)
		}
		if !dtype.IsPlain(a.Dtype) {
			fail.Type.With("the image is %v, want one of Go's number types", a.Spec)
		}
		sample[0] = valueOf(change(planes{a}, r).Array)
		return sample, nil
	}
}

// RandomFlip mirrors half of the images, left to right.
func RandomFlip() Transform { return randomFlip(-1) }

// RandomVerticalFlip mirrors half of the images, top to bottom.
func RandomVerticalFlip() Transform { return randomFlip(-2) }

func randomFlip(axis int) Transform {
	return onImage("flip", func(p planes, r *rand.Rand) planes {
		if r.IntN(2) == 0 {
			return p
		}
		return p.flip(axis)
	})
}

// CenterCrop keeps the middle of an image. One that is too small is padded with zeros.
func CenterCrop(height, width int) Transform {
	start := func(have, want int) int {
		if have < want {
			return (have - want) / 2
		}
		return int(math.RoundToEven(float64(have-want) / 2)) // as torchvision rounds
	}
	return onImage("center crop", func(p planes, _ *rand.Rand) planes {
		checkSize(height, width)
		return p.crop(image.Rect(0, 0, width, height).Add(image.Pt(start(p.size().X, width), start(p.size().Y, height))))
	})
}

// RandomCrop pads each side of an image with zeros, and keeps a window at a random place.
func RandomCrop(height, width, padding int) Transform {
	return onImage("random crop", func(p planes, r *rand.Rand) planes {
		checkSize(height, width)
		if padding < 0 || padding > MaxSide {
			fail.With("the padding is %d, want 0 to %d", padding, MaxSide)
		}
		room := p.size().Add(image.Pt(2*padding-width, 2*padding-height))
		if room.X < 0 || room.Y < 0 {
			fail.Shape.With("a window of height %d and width %d does not fit in %v with padding %d", height, width, p.Spec, padding)
		}
		return p.crop(image.Rect(0, 0, width, height).Add(randomPoint(room, r)).Sub(image.Pt(padding, padding)))
	})
}

func randomPoint(most image.Point, r *rand.Rand) image.Point {
	return image.Pt(r.IntN(most.X+1), r.IntN(most.Y+1))
}

// RandomResizedCrop resizes a random window of an image, as [ResizeTo] does. The window has between leastArea
// and all of the area, and an aspect between 3:4 and 4:3. ImageNet's recipe has a leastArea of 0.08.
func RandomResizedCrop(height, width int, leastArea float64) Transform {
	return onImage("random resized crop", func(p planes, r *rand.Rand) planes {
		if usable := leastArea > 0 && leastArea <= 1; !usable {
			fail.With("the least area is %v, want more than 0 and at most 1", leastArea)
		}
		return p.crop(randomWindow(p.size(), leastArea, r)).resize(image.Pt(width, height))
	})
}

// randomWindow gives the middle if ten windows in a row do not fit.
func randomWindow(size image.Point, leastArea float64, r *rand.Rand) image.Rectangle {
	const widest = 4.0 / 3
	for range 10 {
		area, aspect := float64(size.X*size.Y)*(leastArea+(1-leastArea)*r.Float64()), math.Pow(widest, 2*r.Float64()-1)
		window := image.Rect(0, 0, int(math.Round(math.Sqrt(area*aspect))), int(math.Round(math.Sqrt(area/aspect))))
		if room := size.Sub(window.Max); !window.Empty() && room.X >= 0 && room.Y >= 0 {
			return window.Add(randomPoint(room, r))
		}
	}
	longest := int(widest * float64(min(size.X, size.Y)))
	return centred(image.Rectangle{Max: size}, image.Pt(min(size.X, longest), min(size.Y, longest)))
}

// Resize keeps an image's aspect, and gives its shorter side the given length, as [ResizeTo] does.
func Resize(shorter int) Transform {
	return onImage("resize", func(p planes, _ *rand.Rand) planes {
		checkSize(shorter, shorter)
		size := p.size()
		return p.resize(size.Mul(shorter).Div(min(size.X, size.Y)))
	})
}

// ResizeTo stretches an image. Floats are interpolated bilinearly, with antialiasing. Integers and one-hot
// arrays, which may be classes, take the nearest pixel.
func ResizeTo(height, width int) Transform {
	return onImage("resize", func(p planes, _ *rand.Rand) planes { return p.resize(image.Pt(width, height)) })
}

// ToFloat turns an image of uint8 into float32 from 0 to 1. A dataset can then hold a quarter of the bytes.
func ToFloat() Transform {
	return onImage("to float", func(p planes, _ *rand.Rand) planes {
		if p.Dtype != tensor.Uint8 || p.Classes > 0 {
			fail.Type.With("the image is %v, want uint8", p.Spec)
		}
		out := fail.Must(p.Convert(tensor.Float32))
		standardize(kernel.Elems[float32](out.Buffer), 0, math.MaxUint8)
		return planes{out}
	})
}

// Normalize subtracts a mean from each channel of an image of floats, [..., channels, height, width], and divides by
// a standard deviation. One of each serves all channels. [MeanStd] finds them.
func Normalize(mean, std []float64) Transform {
	mean, std = slices.Clone(mean), slices.Clone(std)
	return onImage("normalize", func(p planes, _ *rand.Rand) planes {
		if len(mean) != len(std) || len(mean) != 1 && (p.Rank() < 3 || p.Shape[p.Rank()-3] != len(mean)) {
			fail.Shape.With("got %d means and %d deviations for %v, want 1 of each or one for each channel", len(mean), len(std), p.Spec)
		}
		if !dtype.IsFloat(p.Dtype) {
			fail.Type.With("the image is %v, want floats; see data.ToFloat", p.Spec)
		}
		out, pixels := fail.Must(p.CopyTo(array.Host)), p.size().X*p.size().Y
		for i := range p.count() {
			plane, m, s := out.Buffer.Slice(i*pixels, (i+1)*pixels), mean[i%len(mean)], std[i%len(std)]
			switch usable := s > 0 && math.Abs(m)+s < math.Inf(1); {
			case !usable:
				fail.With("the mean is %v and the deviation %v, want finite ones and a deviation above 0", m, s)
			case p.Dtype == tensor.Float32:
				standardize(kernel.Elems[float32](plane), float32(m), float32(s))
			default:
				standardize(kernel.Elems[float64](plane), m, s)
			}
		}
		return planes{out}
	})
}

func standardize[T kernel.Float](values []T, mean, std T) {
	for i, v := range values {
		values[i] = (v - mean) / std
	}
}
