package kernel

import "github.com/nn/nn/internal/ints"

// Places returns, for each of a filter's weights in the order [channels, taps...], which term of the layout it is.
func (p Panels) Places(channels int) []int {
	taps := p.Runs * p.RunLen / channels
	places, run := make([]int, channels*taps), p.Terms()/p.Runs
	for i := range places {
		term := i%taps*channels + i/taps
		places[i] = term/p.RunLen*run + term%p.RunLen
	}
	return places
}

// Len returns the number of elements of the weights, with the padding.
func (p Panels) Len() int { return p.Groups * p.Width() * p.Terms() }

// Index returns where a term of an output channel lies among the weights.
func (p Panels) Index(channel, term int) int {
	if p.Depthwise {
		return term*p.Width() + channel
	}
	column := channel/p.Columns*p.Width() + channel%p.Columns
	return (column/PanelColumns*p.Terms()+term/QuadTerms*QuadTerms)*PanelColumns + column%PanelColumns*QuadTerms + term%QuadTerms
}

// SpanSets lists the sets of terms of a block that a span bounds.
func SpanSets(span int) [][]int {
	sets := make([][]int, 2*ints.CeilDiv(MaxSpan, span))
	for term := range BlockTerms {
		set := term/QuadTerms/span*2 + term%QuadTerms/2
		sets[set] = append(sets[set], term)
	}
	return sets
}
