package graph

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nn/nn/internal/fail"
)

func TestAFieldThatGorgoniaLacksIsAnErrorOnUse(t *testing.T) {
	for _, name := range []string{"absent", "hash"} { // the hash is no string
		f := fieldOf[Node, string](name)
		if err := fail.Try(func() { f.in(new(Node)) }); !strings.Contains(fmt.Sprint(err), "has no field "+name) {
			t.Errorf("reading %s gave the error %v", name, err)
		}
	}
}
