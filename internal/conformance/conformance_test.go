package conformance

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/nn/nn/internal/testkit/optest"
)

// registry has the forms of each op. A case must pass in all of them.
var registry = map[string][]form{}

func register(op string, forms ...form) { registry[op] = append(registry[op], forms...) }

func casesDir() string { return cmp.Or(os.Getenv("NN_CASES"), "testdata") }

func TestCases(t *testing.T) {
	cases, err := loadCases(casesDir())
	optest.NoError(t, err)
	ways := optest.Ways()
	for _, op := range slices.Sorted(maps.Keys(cases)) {
		t.Run(op, func(t *testing.T) {
			for _, r := range cases[op] {
				t.Run(r.Name, func(t *testing.T) { optest.NoError(t, checkAll(r, ways)) })
			}
		})
	}
}

func checkAll(r *reference, ways []optest.Way) error {
	if registry[r.Op] == nil {
		return fmt.Errorf("unknown op %q", r.Op)
	}
	var all []error
	for i, f := range registry[r.Op] {
		for _, way := range ways {
			if err := check(r, way, f); err != nil {
				all = append(all, fmt.Errorf("form %d, %v: %w", i+1, way, err))
			}
		}
	}
	return errors.Join(all...)
}

func TestEveryOpHasCommittedCases(t *testing.T) {
	cases, err := loadCases("testdata")
	optest.NoError(t, err)
	for op := range registry {
		if cases[op] == nil {
			t.Errorf("testdata has no case for %s", op)
		}
	}
}
