package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nn/nn/internal/testkit/optest"
)

func TestRewritesUnseenDates(t *testing.T) {
	var out strings.Builder
	optest.NoError(t, run(t.Context(), &out, "cpu", 6))
	_, result, _ := strings.Cut(out.String(), "unseen dates right:")
	var right int
	if optest.Must(fmt.Sscan(result, &right)); right < tested*9/10 {
		t.Fatalf("the output is\n%s", &out)
	}
}
