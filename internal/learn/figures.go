package learn

// Term is one part of a cost, which is the sum of its terms.
type Term struct {
	Value *Node // one element
	// Sum says that the term adds up over batches. Otherwise it is a mean, and a batch counts
	// by what it divides by: Weight, times Count if that is not nil.
	Sum    bool
	Weight float64
	Count  *Node
}

// Part is the value of a Term for some batches.
type Part struct {
	Value, Weight float64
	Sum           bool
}

// Figures is what a run reports of a whole batch.
type Figures struct {
	Cost  float64
	Parts []Part
	More  [][]float64 // the elements of each further output, for each share of the batch in turn
	Each  []int       // how many of More each share has
}

// Tally adds up the parts of batches into what one batch of them all would give.
// It holds a dividend and a divisor for each term.
type Tally []float64

// Add returns t with one more batch.
func (t Tally) Add(parts []Part) Tally {
	t = append(t, make([]float64, max(0, 2*len(parts)-len(t)))...)
	for i, p := range parts {
		switch dividend, divisor := &t[2*i], &t[2*i+1]; {
		case p.Sum:
			*dividend, *divisor = *dividend+p.Value, 1
		case p.Weight != 0: // a mean of nothing may be NaN
			*dividend, *divisor = *dividend+p.Value*p.Weight, *divisor+p.Weight
		}
	}
	return t
}

// Cost returns the sum of the terms. One that had nothing to count is 0.
func (t Tally) Cost() (cost float64) {
	for i := 0; i < len(t); i += 2 {
		if t[i+1] != 0 {
			cost += t[i] / t[i+1]
		}
	}
	return cost
}

func (t Tally) divisor(term int) float64 { return t[2*term+1] }

// combine returns the figures of the batch whose shares sent the reports, and rank's share of each term.
func combine(reports []Report, rank int) (f Figures, shares []float64) {
	for _, r := range reports {
		f.More, f.Each = append(f.More, r.More...), append(f.Each, len(r.More))
		for _, p := range r.Parts[min(len(f.Parts), len(r.Parts)):] {
			f.Parts = append(f.Parts, Part{Value: p.Value, Sum: p.Sum}) // it stands if nothing counts
		}
		for i, p := range r.Parts {
			f.Parts[i].Weight += p.Weight
		}
	}
	shares = make([]float64, len(f.Parts))
	for i := range f.Parts {
		whole := &f.Parts[i]
		if whole.Sum || whole.Weight != 0 {
			whole.Value = 0
		}
		for _, r := range reports {
			if share := r.shareOf(i, *whole); share != 0 {
				whole.Value += share * r.Parts[i].Value
				if r.Rank == rank {
					shares[i] = share
				}
			}
		}
		f.Cost += whole.Value
	}
	return f, shares
}

func (r Report) shareOf(term int, whole Part) float64 {
	switch {
	case term >= len(r.Parts):
		return 0
	case whole.Sum:
		return 1
	case whole.Weight == 0:
		return 0
	}
	return r.Parts[term].Weight / whole.Weight
}
