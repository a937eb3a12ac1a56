package generate

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/option"
)

const noWindow = math.MaxInt

type settings struct {
	samples           bool
	temperature, topP float64
	topK              int
	seed              int64
	stop              []int
	each              func(row, token int) error
	window            int
	classes           int
	stepsFirst        bool
	given             []nn.Value
}

// Option is a setting of [Tokens].
type Option func(*settings)

// Temperature draws each token from softmax(logits/t). Below 1 it favours the likely ones, and 0 takes the likeliest.
func Temperature(t float64) Option { return func(s *settings) { s.samples, s.temperature = true, t } }

// TopK draws each token from the k likeliest.
func TopK(k int) Option { return func(s *settings) { s.samples, s.topK = true, k } }

// TopP draws each token from the fewest likeliest ones whose probabilities, after [Temperature] and [TopK],
// add up to p, in (0, 1].
func TopP(p float64) Option { return func(s *settings) { s.samples, s.topP = true, p } }

// Seed fixes the draws. Without it each call draws anew.
func Seed(seed int64) Option { return func(s *settings) { s.seed = seed } }

// Stop ends a row at any of the tokens, which is the last of its result.
func Stop(tokens ...int) Option {
	tokens = slices.Clone(tokens)
	return func(s *settings) { s.stop = append(s.stop, tokens...) }
}

// Each calls f with each token as it comes. An error from f ends the generation.
func Each(f func(row, token int) error) Option { return func(s *settings) { s.each = f } }

// Window is for a model that reads so many steps at most, as one with learned positions does. When a row is
// full, the stream is reset and reads the latest half of a window of each row again. Of a longer prompt it reads
// the last window. The stream must be empty at the start.
func Window(steps int) Option { return func(s *settings) { s.window = steps } }

// OneHot gives the model its tokens as a one-hot array of so many classes, instead of integers.
func OneHot(classes int) Option { return func(s *settings) { s.classes = classes } }

// StepsFirst gives the model [steps, batch], as recurrent layers take by default, instead of [batch, steps].
func StepsFirst() Option { return func(s *settings) { s.stepsFirst = true } }

// Given is the inputs of a network that come before the tokens, such as an encoder's.
func Given(inputs ...nn.Value) Option {
	inputs = slices.Clone(inputs)
	return func(s *settings) { s.given = inputs }
}

func settingsOf(options []Option) settings {
	s := settings{temperature: 1, topP: 1, topK: math.MaxInt, window: noWindow, seed: rand.Int64()}
	for set := range option.Given(options) {
		set(&s)
	}
	switch {
	case !(s.temperature >= 0) || math.IsInf(s.temperature, 0):
		fail.With("the temperature is %v, want a finite number from 0 up", s.temperature)
	case s.topK < 1:
		fail.With("top-k is %d, want at least 1", s.topK)
	case !(s.topP > 0 && s.topP <= 1):
		fail.With("top-p is %v, want more than 0 and at most 1", s.topP)
	case s.window < 1:
		fail.With("the window is %d steps, want at least 1", s.window)
	}
	s.samples = s.samples && s.temperature > 0
	return s
}
