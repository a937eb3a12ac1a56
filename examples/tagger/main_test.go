package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nn/nn/internal/testkit/optest"
)

func tag(t *testing.T, text string) (string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "text.txt")
	optest.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	var out strings.Builder
	err := run(t.Context(), &out, path, "cpu", 12, 6)
	return out.String(), err
}

// Only the next letter tells whether an "a" starts a word, so one direction cannot do this.
func TestTaggerLooksAhead(t *testing.T) {
	words, r := []string{"ü", "üab", "ac"}, rand.New(rand.NewPCG(1, 1))
	var text strings.Builder
	for range 600 {
		for range 2 + r.IntN(4) {
			text.WriteString(words[r.IntN(len(words))] + " ")
		}
		text.WriteString(". ")
	}
	out := optest.Must(tag(t, text.String()))
	var accuracy float64
	optest.Must(fmt.Sscanf(out[strings.LastIndex(out, "\n\n")+2:], "validation accuracy: %f\n", &accuracy))
	last := strings.Split(out, "\n\n")[shown]
	if _, spaced, _ := strings.Cut(last, "\n"); accuracy < 0.99 || !strings.Contains(text.String(), ". "+spaced+" .") {
		t.Fatalf("the output is\n%s", out)
	}
}

func TestShortTextIsRefused(t *testing.T) {
	_, err := tag(t, "One clause, and another.")
	optest.WantError(t, err, "2 clauses", "at least 50")
}
