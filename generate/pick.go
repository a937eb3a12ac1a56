package generate

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/nn/nn/internal/cpu/vec"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

type candidate struct {
	token  int
	weight float64 // at first its logit
}

// picker chooses tokens. It keeps its memory from one to the next.
type picker struct {
	settings
	candidates []candidate
}

// pick returns the token that follows a row's logits. One of -Inf is never chosen.
func pick[T kernel.Float](p *picker, logits []T, r *rand.Rand) int {
	best := vec.ArgMax(logits)
	top := float64(logits[best])
	if math.IsNaN(top) || math.IsInf(top, 0) {
		fail.With("the model's highest logit is %v, for token %d", top, best)
	}
	if !p.samples {
		return best
	}
	kept, floor := p.candidates[:0], math.Inf(-1)
	for token, logit := range logits {
		if float64(logit) <= floor {
			continue
		}
		if kept = append(kept, candidate{token, float64(logit)}); len(kept)/2 >= p.topK {
			kept = sorted(kept)[:p.topK]
			floor = kept[p.topK-1].weight
		}
	}
	if p.candidates = kept; len(kept) > p.topK {
		kept = sorted(kept)[:p.topK]
	}
	total := 0.0
	for i, c := range kept {
		kept[i].weight = math.Exp((c.weight - top) / p.temperature)
		total += kept[i].weight
	}
	if p.topP < 1 {
		kept, total = nucleus(kept, total, p.topP)
	}
	left := r.Float64() * total
	for _, c := range kept {
		if left -= c.weight; left < 0 {
			return c.token
		}
	}
	return best // what rounding has left over
}

// sorted puts the likeliest first, and among equals the lowest token.
func sorted(all []candidate) []candidate {
	slices.SortFunc(all, func(a, b candidate) int { return cmp.Or(cmp.Compare(b.weight, a.weight), a.token-b.token) })
	return all
}

// nucleus returns the fewest candidates that have a share of the total weight, and their weight.
func nucleus(all []candidate, total, share float64) (_ []candidate, sum float64) {
	// Those below this have less than the rest of the weight between them, so they need no sorting.
	least := (1 - share) * total / float64(len(all)+1)
	all = sorted(slices.DeleteFunc(all, func(c candidate) bool { return c.weight < least }))
	for i, c := range all {
		if sum += c.weight; sum >= share*total {
			return all[:i+1], sum
		}
	}
	return all, sum
}
