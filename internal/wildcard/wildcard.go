// Package wildcard matches the names of parameters and tensors against patterns, in which * stands for any text.
package wildcard

import (
	"regexp"
	"strings"
)

// Pattern is a compiled pattern.
type Pattern struct{ whole *regexp.Regexp }

// Of compiles a pattern. Every character but * stands for itself.
func Of(pattern string) Pattern {
	quoted := regexp.QuoteMeta(strings.ToValidUTF8(pattern, "\uFFFD"))
	return Pattern{regexp.MustCompile(`(?s)^` + strings.ReplaceAll(quoted, `\*`, `(.*)`) + `$`)}
}

// Match reports whether name fits, and returns the text of each *.
func (p Pattern) Match(name string) (texts []string, ok bool) {
	found := p.whole.FindStringSubmatch(name)
	if found == nil {
		return nil, false
	}
	return found[1:], true
}

// Stars counts the * in a pattern.
func Stars(pattern string) int { return strings.Count(pattern, "*") }

// Fill returns a pattern with the texts in place of its *, of which there are no more than texts.
func Fill(pattern string, texts []string) string {
	parts := strings.Split(pattern, "*")
	for i := range len(parts) - 1 {
		parts[i] += texts[i]
	}
	return strings.Join(parts, "")
}
