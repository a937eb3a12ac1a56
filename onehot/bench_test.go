package onehot_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/onehot"
)

func BenchmarkMatMul(b *testing.B) {
	for _, s := range [][3]int{{1, 10, 5}, {50, 100, 128}, {333, 2000, 24}, {4096, 50_000, 300}} {
		b.Run(fmt.Sprintf("batch=%d/classes=%d/width=%d", s[0], s[1], s[2]), func(b *testing.B) {
			x, w := must(onehot.FromScores(optest.RandomOneHot(1, s[1], s[0]))), optest.Random(2, s[1], s[2])
			dst := must(onehot.MatMul(nil, x, w))
			for b.Loop() {
				must(onehot.MatMul(dst, x, w))
			}
		})
	}
}

func BenchmarkCold(b *testing.B) {
	for _, s := range [][2]int{{1, 10}, {10_000, 10}, {128, 1000}, {700, 77}, {3, 200_000}} {
		b.Run(fmt.Sprintf("rows=%d/classes=%d", s[0], s[1]), func(b *testing.B) {
			scores := optest.Random32(1, s[0], s[1])
			dst := must(onehot.Cold(scores))
			for b.Loop() {
				must(onehot.ColdInto(dst, scores))
			}
		})
	}
}

func BenchmarkTopK(b *testing.B) {
	for _, s := range [][3]int{{5000, 10, 3}, {256, 1000, 5}, {1, 50_000, 40}, {64, 3000, 500}, {8, 20_000, 20_000}} {
		b.Run(fmt.Sprintf("rows=%d/classes=%d/k=%d", s[0], s[1], s[2]), func(b *testing.B) {
			scores := optest.Random32(1, s[0], s[1])
			for b.Loop() {
				_, _, err := onehot.TopK(scores, s[2])
				optest.NoError(b, err)
			}
		})
	}
}

func BenchmarkEncodeMillionLabels(b *testing.B) {
	r, ints, words := rand.New(rand.NewPCG(1, 1)), make([]int, 1_000_000), make([]string, 1_000_000)
	for i := range ints {
		ints[i] = r.IntN(20_000)
		words[i] = "w" + strconv.Itoa(ints[i])
	}
	text, rows := strings.Repeat("Of Light, and Colours — ", 41_667), slices.Collect(slices.Chunk(ints, 100))
	runeVocabulary, wordVocabulary, intVocabulary := must(onehot.RunesOf(text)), must(onehot.StringsOf(words)), must(onehot.IntsOf(ints))
	run := func(name string, f func()) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				f()
			}
		})
	}
	run("indices", func() { must(onehot.FromIndices(ints, 20_000)) })
	run("nested indices", func() { must(onehot.FromIndices(rows, 20_000)) })
	run("ints", func() { must(intVocabulary.Encode(ints)) })
	run("text", func() { must(runeVocabulary.Encode(text)) })
	run("words", func() { must(wordVocabulary.Encode(words)) })
	run("vocabulary of text", func() { must(onehot.RunesOf(text)) })
	run("vocabulary of words", func() { must(onehot.StringsOf(words)) })
}
