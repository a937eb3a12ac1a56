package kernel

import (
	"fmt"
	"go/token"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

var selectorChain = regexp.MustCompile(`[\pL\pN_.]*$`)

// complete lists the names that may go on from the one before the cursor, which counts code points.
func (k *Kernel) complete(code string, cursor int) object {
	characters := []rune(code)
	cursor = min(max(cursor, 0), len(characters))
	words := strings.Split(selectorChain.FindString(string(characters[:cursor])), ".")
	return object{
		"status": "ok", "metadata": object{}, "matches": append([]string{}, k.ir.Comp.CompleteWords(words)...),
		"cursor_start": cursor - utf8.RuneCountInString(words[len(words)-1]), "cursor_end": cursor,
	}
}

// Suggest returns the end of an error about a name that does not exist: the nearest that do, if any are near.
func Suggest(name string, existing []string) string {
	var nearest []string
	least := 1 + utf8.RuneCountInString(name)/4
	for _, other := range slices.Compact(slices.Sorted(slices.Values(existing))) {
		edits := min(distance(name, other), distance(name, strings.TrimPrefix(other, "New")))
		if !token.IsIdentifier(other) || other == name || edits > least || edits >= utf8.RuneCountInString(name) {
			continue
		}
		if edits < least {
			nearest, least = nil, edits
		}
		nearest = append(nearest, other)
	}
	if len(nearest) == 0 {
		return ""
	}
	return fmt.Sprintf("; did you mean %s?", strings.Join(nearest[:min(len(nearest), 3)], " or "))
}

// distance counts the letters to add, drop, change or swap with a neighbour to turn one name into another.
// It ignores case.
func distance(from, to string) int {
	a, b := []rune(strings.ToLower(from)), []rune(strings.ToLower(to))
	edits := make([][]int, len(a)+1) // between the prefixes of those lengths
	for i := range edits {
		edits[i] = make([]int, len(b)+1)
		for j := range edits[i] {
			switch {
			case i == 0 || j == 0:
				edits[i][j] = i + j
			case a[i-1] == b[j-1]:
				edits[i][j] = edits[i-1][j-1]
			default:
				edits[i][j] = 1 + min(edits[i-1][j-1], edits[i-1][j], edits[i][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					edits[i][j] = min(edits[i][j], 1+edits[i-2][j-2])
				}
			}
		}
	}
	return edits[len(a)][len(b)]
}
