package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nn/nn/internal/testkit/optest"
)

func runOn(t *testing.T, text string, epochs int) (string, error) {
	path := filepath.Join(t.TempDir(), "text.txt")
	optest.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	var out strings.Builder
	err := run(t.Context(), settings{text: path, device: "cpu", hidden: 24, epochs: epochs, seed: 1}, &out)
	return out.String(), err
}

const line = "über die Brücke\n"

func TestLearnsARepeatingText(t *testing.T) {
	out := optest.Must(runOn(t, strings.Repeat(line, 1000), 12))
	var bits float64
	optest.Must(fmt.Sscanf(out[strings.LastIndex(out, "\n\n")+2:], "validation bits/char: %f\n", &bits))
	if bits > 0.5 || strings.Count(out, line) < 8 {
		t.Fatalf("the output is\n%s", out)
	}
}

func TestWindowsTextGivesTheSameResult(t *testing.T) {
	text := strings.Repeat(line, 100)
	result := func(text string) string {
		_, afterEpochs, _ := strings.Cut(optest.Must(runOn(t, text, 1)), "\n\n")
		return afterEpochs
	}
	if got, want := result("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")), result(text); got != want {
		t.Fatalf("got\n%s\nwant\n%s", got, want)
	}
}

func TestUnusableText(t *testing.T) {
	_, err := runOn(t, line, 1)
	optest.WantError(t, err, "16 characters", "1301")
	_, err = runOn(t, strings.Repeat("caf\xe9 ", 500), 1)
	optest.WantError(t, err, "not UTF-8")
}
