package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/nn/nn/internal/testkit/optest"
)

func TestLearnsTheSampleHoweverItIsSaved(t *testing.T) {
	var clean, spreadsheet strings.Builder
	optest.NoError(t, run(t.Context(), "", "", &clean))
	words := strings.Fields(clean.String())
	if accuracy := optest.Must(strconv.ParseFloat(words[len(words)-1], 64)); accuracy < 0.93 {
		t.Fatalf("the output is\n%s", &clean)
	}

	path := filepath.Join(t.TempDir(), "parcels.csv")
	text := "\ufeffParcels;;;\r\n\r\n" + strings.NewReplacer(",", ";", ".", ",", "\n", "\r\n").Replace(string(parcels))
	optest.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	if optest.NoError(t, run(t.Context(), path, "Service", &spreadsheet)); spreadsheet.String() != clean.String() {
		t.Fatalf("got\n%s\nwant\n%s", &spreadsheet, &clean)
	}
}
