package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nn/nn/internal/testkit/optest"
)

// Each letter has several successors, so a model that saw only the last would need over a bit for each.
func TestLearnsFromEarlierCharacters(t *testing.T) {
	const line = "abacbcdbdadc\n" // of odd length, so that windows start at each of its letters
	path := filepath.Join(t.TempDir(), "text.txt")
	optest.NoError(t, os.WriteFile(path, []byte(strings.Repeat(line, 2500)), 0o600))
	var out strings.Builder
	optest.NoError(t, run(t.Context(), &out, path, "cpu", size{width: 32, blocks: 1, epochs: 5}))
	_, result, _ := strings.Cut(out.String(), "validation bits/char:")
	var bits float64
	if optest.Must(fmt.Sscan(result, &bits)); bits > 0.4 || strings.Count(out.String(), line) < 15 {
		t.Fatalf("the output is\n%s", &out)
	}
}
