// Package property runs seeded property tests.
package property

import (
	"flag"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// Check checks a property on the same few cases each time. The flags -rapid.checks and
// -rapid.seed choose others.
func Check(t *testing.T, cases int, property func(*rapid.T)) {
	t.Helper()
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	for name, value := range map[string]string{"rapid.checks": strconv.Itoa(cases), "rapid.seed": "1", "rapid.nofailfile": "true"} {
		if !given[name] {
			if err := flag.Lookup(name).Value.Set(value); err != nil {
				t.Fatal(err)
			}
		}
	}
	rapid.Check(t, property)
}
