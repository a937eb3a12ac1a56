package kernel

import (
	"fmt"
	"slices"

	"github.com/nn/nn/internal/fail"
)

// Spatial is one number for each of depth, height and width. An array with fewer spatial
// axes has unit axes in front, so the last entry is always the contiguous one.
type Spatial [3]int

// Volume multiplies the three numbers.
func (s Spatial) Volume() int { return s[0] * s[1] * s[2] }

// SpatialOf puts up to three numbers last, after as many of fill as it takes.
func SpatialOf(fill int, values []int) Spatial {
	s := Spatial{fill, fill, fill}
	copy(s[len(s)-len(values):], values)
	return s
}

// Window is the checked geometry of a kernel that slides over an input. Along each axis, tap k
// of output o lies at input position o·Stride + k·Dilation - PadBegin, and is padding if that
// is outside [0, In). Out is what decides how far the window goes: it may stop short of the
// end of the input or, in ceil mode, pass PadEnd. Padding may be wider than the kernel.
type Window struct {
	In, Out, Kernel, Stride, Dilation, PadBegin, PadEnd Spatial
}

// Position returns where along an axis tap k of output o lies.
func (w *Window) Position(axis, o, k int) int {
	return o*w.Stride[axis] + k*w.Dilation[axis] - w.PadBegin[axis]
}

// MayMix reports whether a convolution may have rounding errors from beyond its windows. In a sequence those
// would come from the future. So the filter must slide along both height and width, and be causal in neither.
func (w *Window) MayMix() bool {
	for a := 1; a < len(w.In); a++ {
		causal := w.PadEnd[a] == 0 && w.PadBegin[a] >= (w.Kernel[a]-1)*w.Dilation[a]
		if causal || min(w.Kernel[a], w.In[a], w.Out[a]) == 1 {
			return false
		}
	}
	return true
}

// MaxWindowSetting is the largest kernel length, stride, dilation or padding. It keeps their
// products within an int64.
const MaxWindowSetting = 1<<31 - 1

// Sliding is a window before it meets an input. Each list has a number for each spatial axis.
type Sliding struct {
	Kernel, Stride, Dilation, PadBegin, PadEnd []int
	// Ceil keeps a last window that passes the padding, unless it would start past the input.
	Ceil bool
}

// Over returns the window on an input with the given spatial axes.
func (s Sliding) Over(in []int) (Window, error) {
	w, err := s.checked(len(in))
	if err != nil {
		return Window{}, err
	}
	w.In = SpatialOf(1, in)
	for a := range w.Out {
		room := w.In[a] + w.PadBegin[a] + w.PadEnd[a] - w.span(a)
		if s.Ceil {
			room += w.Stride[a] - 1
		}
		if room < 0 {
			return Window{}, fail.Shape.Errorf("no output: along spatial axis %d, kernel %v with dilation %v spans %d, but input %v with padding %v before and %v after has only %d",
				a+len(in)-len(w.Out), s.Kernel, s.Dilation, w.span(a), in, s.PadBegin, s.PadEnd, w.In[a]+w.PadBegin[a]+w.PadEnd[a])
		}
		w.Out[a] = room/w.Stride[a] + 1
		if s.Ceil && room%w.Stride[a] != w.Stride[a]-1 && w.Position(a, w.Out[a]-1, 0) >= w.In[a] {
			w.Out[a]--
		}
	}
	return w, nil
}

// Onto returns the window whose output has the given spatial axes, as a transposed convolution
// needs. Several inputs have that output; extra says by how much this one exceeds the smallest.
func (s Sliding) Onto(out, extra []int) (Window, error) {
	w, err := s.checked(len(out))
	if err != nil {
		return Window{}, err
	}
	if err := checkSetting("output padding", extra, len(out), 0); err != nil {
		return Window{}, err
	}
	w.Out, w.In = SpatialOf(1, out), SpatialOf(0, extra)
	for a := range w.In {
		if w.In[a] >= max(w.Stride[a], w.Dilation[a]) {
			return Window{}, fail.Shape.Errorf("output padding %v must be below stride %v or dilation %v", extra, s.Stride, s.Dilation)
		}
		if w.Out[a] > MaxWindowSetting && w.Stride[a] > 1<<16 {
			return Window{}, fail.Shape.Errorf("input %v with stride %v gives too large an output", out, s.Stride)
		}
		whole := (w.Out[a]-1)*w.Stride[a] + w.span(a) + w.In[a]
		if w.In[a] = whole - w.PadBegin[a] - w.PadEnd[a]; w.In[a] < 1 {
			return Window{}, fail.Shape.Errorf("no output: along spatial axis %d, input %v with kernel %v, stride %v and dilation %v spreads over %d, and padding %v before and %v after removes it all",
				a+len(out)-len(w.In), out, s.Kernel, s.Stride, s.Dilation, whole, s.PadBegin, s.PadEnd)
		}
	}
	return w, nil
}

// Check refuses settings that suit no input with this many spatial axes.
func (s Sliding) Check(rank int) error {
	_, err := s.checked(rank)
	return err
}

// span returns the distance from the first tap to just past the last.
func (w *Window) span(axis int) int { return (w.Kernel[axis]-1)*w.Dilation[axis] + 1 }

// checked returns the window without In and Out.
func (s Sliding) checked(rank int) (Window, error) {
	var w Window
	if rank < 1 || rank > len(w.In) {
		return Window{}, fail.Shape.Errorf("there are %d spatial axes, want 1 to %d", rank, len(w.In))
	}
	for _, setting := range []struct {
		name   string
		values []int
		least  int
		into   *Spatial
	}{
		{"kernel", s.Kernel, 1, &w.Kernel},
		{"stride", s.Stride, 1, &w.Stride},
		{"dilation", s.Dilation, 1, &w.Dilation},
		{"padding", s.PadBegin, 0, &w.PadBegin},
		{"padding", s.PadEnd, 0, &w.PadEnd},
	} {
		if err := checkSetting(setting.name, setting.values, rank, setting.least); err != nil {
			return Window{}, err
		}
		*setting.into = SpatialOf(setting.least, setting.values)
	}
	return w, nil
}

func checkSetting(name string, values []int, rank, least int) error {
	switch {
	case len(values) != rank:
		return fail.Shape.Errorf("%s %v has %d numbers for %d spatial axes", name, values, len(values), rank)
	case slices.Min(values) < least || slices.Max(values) > MaxWindowSetting:
		return fmt.Errorf("%s is %v; each must be from %d to %d", name, values, least, MaxWindowSetting)
	}
	return nil
}
