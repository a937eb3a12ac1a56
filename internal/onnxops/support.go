package onnxops

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nn/nn/internal/onnxfile"
	"github.com/nn/nn/internal/onnxpb"
)

// The opsets of the default domain whose meaning the translators know.
const (
	oldestOpset = 1
	newestOpset = 27
)

// CheckSupport fails with all that values need and we lack.
func CheckSupport(values []*onnxfile.Value) {
	missing := map[string]int{}
	for _, v := range values {
		if v.Lacks != "" {
			missing[v.Lacks]++
		}
	}
	for _, n := range onnxfile.Producers(values) {
		if lack := lackOf(n); lack != "" {
			missing[lack]++
		}
	}
	if len(missing) > 0 {
		onnxfile.Unsupported.With("the model needs what is not supported: %s", Tally(missing))
	}
}

func lackOf(n *onnxfile.Node) string {
	if _, known := translators[n.Op]; !known && n.Op != "If" {
		return "op " + onnxfile.Plain(n.Op)
	}
	if n.Opset < oldestOpset || n.Opset > newestOpset {
		return fmt.Sprintf("nodes of opset %d, which is outside %d to %d", n.Opset, oldestOpset, newestOpset)
	}
	for _, name := range []string{"to", "dtype", "output_dtype"} {
		if tag := n.Attribute(name).GetI(); tag != 0 {
			return onnxfile.Lacks(onnxpb.Element(tag))
		}
	}
	return ""
}

// Tally lists names with their counts, the commonest first.
func Tally(counts map[string]int) string {
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b))
	})
	for i, name := range names {
		names[i] = fmt.Sprintf("%s ×%d", name, counts[name])
	}
	return strings.Join(names, ", ")
}
