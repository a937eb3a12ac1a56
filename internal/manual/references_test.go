package manual

import (
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nn/nn/internal/testkit/optest"
)

var (
	fenced    = regexp.MustCompile("(?s)```.*?```")
	codeSpan  = regexp.MustCompile("`[^`]+`")
	qualified = regexp.MustCompile(`(?:^|[^\w.])([a-z]+)\.([A-Z]\w*)`)
	link      = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)`)
	unslugged = regexp.MustCompile(`[^\w -]`)
)

func TestNamesInTheTextExist(t *testing.T) {
	scopes := map[string]*types.Scope{}
	for _, p := range public() {
		scopes[p.Name] = optest.Must(compiled().Import(p.ImportPath)).Scope()
	}
	for name, text := range pages() {
		for _, span := range codeSpan.FindAllString(fenced.ReplaceAllString(text, ""), -1) {
			for _, m := range qualified.FindAllStringSubmatch(span, -1) {
				if scope := scopes[m[1]]; scope != nil && scope.Lookup(m[2]) == nil {
					t.Errorf("%s: there is no %s.%s", name, m[1], m[2])
				}
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	for name, text := range pages() {
		for _, m := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(fenced.ReplaceAllString(text, ""), ""), -1) {
			target := filepath.Join(root, name)
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(target), m[1])
			}
			if _, err := os.Stat(target); err != nil || m[2] != "" && !slices.Contains(anchors(read(target)), m[2]) {
				t.Errorf("%s: the link %s leads nowhere", name, m[0][1:])
			}
		}
	}
}

func anchors(page string) (all []string) {
	for _, m := range heading.FindAllStringSubmatch(page, -1) {
		all = append(all, strings.ReplaceAll(unslugged.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return all
}
