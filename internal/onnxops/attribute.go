package onnxops

import (
	"cmp"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/onnxfile"
	"github.com/nn/nn/internal/onnxpb"
)

// attribute returns nil if there is none. Old files leave its kind out.
func (c *call) attribute(name string, kind onnxpb.Attribute_Kind) *onnxpb.Attribute {
	a := c.Attribute(name)
	if a != nil && a.Kind != kind && a.Kind != onnxpb.Attribute_UNDEFINED {
		fail.With("attribute %s is of kind %v, want %v", name, a.Kind, kind)
	}
	return a
}

func (c *call) require(attributes ...string) {
	for _, name := range attributes {
		if c.Attribute(name) == nil {
			fail.With("attribute %s is missing", name)
		}
	}
}

func (c *call) int(name string, otherwise int) int {
	if a := c.attribute(name, onnxpb.Attribute_INT); a != nil {
		return onnxfile.Ints([]int64{a.GetI()})[0]
	}
	return otherwise
}

// count returns an attribute that is at least 1, and small enough to multiply.
func (c *call) count(name string) int {
	c.require(name)
	n := c.int(name, 0)
	if n < 1 || n > 1<<24 {
		fail.Shape.With("attribute %s is %d, want from 1 to %d", name, n, 1<<24)
	}
	return n
}

func (c *call) flag(name string) bool { return c.int(name, 0) != 0 }

// float takes the default as a float32, as the file would have it.
func (c *call) float(name string, otherwise float32) float64 {
	if a := c.attribute(name, onnxpb.Attribute_FLOAT); a != nil {
		return float64(a.GetF())
	}
	return float64(otherwise)
}

// ints returns nil if there is no such attribute.
func (c *call) ints(name string) []int {
	if a := c.attribute(name, onnxpb.Attribute_INTS); a != nil {
		return onnxfile.Ints(a.Ints)
	}
	return nil
}

// perAxis returns an attribute with n numbers, each from least to the limit of a window's settings.
func (c *call) perAxis(name string, n, least int) []int {
	values := c.ints(name)
	if len(values) == 0 {
		return slices.Repeat([]int{least}, n)
	}
	if len(values) != n || slices.Min(values) < least || slices.Max(values) > kernel.MaxWindowSetting {
		fail.Shape.With("attribute %s is %v, want %d numbers from %d to %d", name, values, n, least, kernel.MaxWindowSetting)
	}
	return values
}

func (c *call) floats(name string) (values []float64) {
	for _, f := range c.attribute(name, onnxpb.Attribute_FLOATS).GetFloats() {
		values = append(values, float64(f))
	}
	return values
}

// choice returns an attribute that is one of the given words, of which the first is the default.
func (c *call) choice(name string, words ...string) string {
	word := cmp.Or(c.attribute(name, onnxpb.Attribute_STRING).GetS(), words[0])
	if !slices.Contains(words, word) {
		onnxfile.Unsupported.With("attribute %s is %s, want one of %q", name, onnxfile.Quote(word), words)
	}
	return word
}

// element returns the type that an attribute names.
func (c *call) element(name string, otherwise tensor.Dtype) tensor.Dtype {
	tag := onnxpb.Element(c.int(name, 0))
	dt, ok := tag.Dtype()
	if tag == onnxpb.Element_UNDEFINED && otherwise.Type != nil {
		return otherwise
	}
	if !ok {
		fail.Type.With("attribute %s asks for %s", name, onnxfile.Lacks(tag))
	}
	return dt
}

// axis returns the attribute "axis", counted from 0, for operand 0.
func (c *call) axis(otherwise int) int { return axisOf(c.int("axis", otherwise), shapeOf(c.in(0))) }
