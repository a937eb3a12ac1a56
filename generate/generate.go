// Package generate continues sequences of tokens with a language model, recurrent or attention.
// It runs the model in an nn.Stream, so that each token costs one step.
package generate

import (
	"context"
	"math/rand/v2"
	"slices"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/notebook"
	"github.com/nn/nn/onehot"
)

// pieceSteps is how much of a prompt one run reads. It bounds the working memory, and the wait for a cancelled context.
const pieceSteps = 512

// Tokens reads the prompts, which may differ in length, and returns up to count new tokens for each. The model maps
// integers [batch, steps] to logits [batch, steps, tokens], its first output. By default it takes the likeliest token.
//
// The prompts follow whatever the stream has read. It is left before the last token of each row, so to go on, start
// the next prompts with those. With an error, such as that of a cancelled context, come the tokens so far,
// and the stream's Lengths say how much of the prompts it has read.
func Tokens(ctx context.Context, stream *nn.Stream, prompts [][]int, count int, options ...Option) (tokens [][]int, err error) {
	defer fail.Guard("generate", &err)
	g := &generation{picker: picker{settings: settingsOf(options)}, stream: stream}
	switch {
	case ctx == nil || stream == nil:
		fail.With("the context or the stream is nil")
	case count < 0:
		fail.With("the count is %d, want 0 or more", count)
	}
	for i, prompt := range prompts {
		if len(prompt) == 0 {
			fail.Shape.With("prompt %d is empty; start it with at least one token", i)
		}
		g.rows = append(g.rows, row{tokens: slices.Clone(prompt), random: rand.New(rand.NewPCG(uint64(g.seed), uint64(i)))})
	}
	defer func() {
		for i, r := range g.rows {
			tokens = append(tokens, r.tokens[len(prompts[i]):])
		}
	}()
	ctx, release := notebook.Stoppable(ctx)
	defer release()
	g.run(ctx, count)
	return nil, nil
}

// row is one sequence.
type row struct {
	tokens []int // the prompt, and then the new ones
	read   int   // how many of them the stream has, or has passed over
	done   bool
	random *rand.Rand
}

type generation struct {
	picker
	stream *nn.Stream
	rows   []row
	held   []int // the steps of each row in the stream

	latest  *tensor.Dense // the input of a step
	outputs []nn.Value
	logits  array.Array // a copy on the host, of a device's
}

func (g *generation) run(ctx context.Context, count int) {
	if g.held = g.stream.Lengths(); g.held == nil {
		g.held = make([]int, len(g.rows))
	} else if len(g.held) != len(g.rows) {
		fail.Shape.With("got %d prompts, but the stream holds %d sequences", len(g.rows), len(g.held))
	}
	if len(g.rows) == 0 {
		return
	}
	if held := slices.Max(g.held); held > 0 && g.window != noWindow {
		fail.With("Window reads earlier tokens again, but this call does not know the %d that the stream holds; "+
			"call its Reset, and start the prompts with them", held)
	}
	g.catchUp(ctx, g.window)
	for n := 0; n < count && slices.ContainsFunc(g.rows, func(r row) bool { return !r.done }); n++ {
		g.catchUp(ctx, g.window-g.window/2)
		g.choose(g.step())
	}
}

// catchUp reads all but the last token of each row. If the window is too short for them, it keeps only so many.
func (g *generation) catchUp(ctx context.Context, keep int) {
	fail.Check(context.Cause(ctx))
	if g.overflows() {
		g.restart(keep)
	}
	for g.readPiece() {
		fail.Check(context.Cause(ctx))
	}
}

func (g *generation) overflows() bool {
	for i, r := range g.rows {
		if !r.done && g.held[i]+len(r.tokens)-r.read > g.window {
			return true
		}
	}
	return false
}

// restart empties the stream, which is to read the last tokens of each row again.
func (g *generation) restart(keep int) {
	g.stream.Reset()
	clear(g.held)
	for i := range g.rows {
		g.rows[i].read = max(len(g.rows[i].tokens)-keep, 0)
	}
}

// readPiece reads some of the tokens before the last of each row, and reports whether there were any.
func (g *generation) readPiece() bool {
	lengths, steps := g.lengths(func(r row) int { return min(len(r.tokens)-1-r.read, pieceSteps) })
	if steps > 0 {
		fail.Check(g.stream.Read(lengths, g.inputs(g.newTokens(steps), lengths)...))
		g.checkLayout()
	}
	return steps > 0
}

func (g *generation) checkLayout() {
	if held := g.stream.Lengths(); held != nil && !slices.Equal(held, g.held) {
		fail.Shape.With("the model has read sequences of %v steps, want %v; StepsFirst must match its layout", held, g.held)
	}
}

// step reads the last token of each row that goes on, and returns the logits on the host.
func (g *generation) step() array.Array {
	lengths, _ := g.lengths(func(r row) int {
		if r.done {
			return 0
		}
		return 1
	})
	if g.latest == nil {
		g.latest = g.newTokens(1)
	}
	g.outputs = fail.Must(g.stream.RunPadded(g.outputs, lengths, g.inputs(g.latest, lengths)...))
	logits := fail.Must(array.Of(g.outputs[0]))
	if logits.Backend.OnHost {
		return logits
	}
	if g.logits.IsZero() {
		g.logits = fail.Must(array.New(array.Host, logits.Spec))
	}
	fail.Check(array.Copy(g.logits, logits))
	return g.logits
}

// lengths returns that of each row, or nil if they are all alike, and the longest.
func (g *generation) lengths(of func(row) int) (lengths []int, longest int) {
	longest = of(g.rows[0])
	if !slices.ContainsFunc(g.rows, func(r row) bool { return of(r) != longest }) {
		return nil, longest
	}
	for _, r := range g.rows {
		lengths = append(lengths, of(r))
	}
	return lengths, slices.Max(lengths)
}

func (g *generation) newTokens(steps int) *tensor.Dense {
	shape := []int{len(g.rows), steps}
	if g.stepsFirst {
		slices.Reverse(shape)
	}
	return array.FromSlice(make([]int, len(g.rows)*steps), shape...).Dense()
}

// inputs moves each row's next tokens into x, and returns the model's inputs.
func (g *generation) inputs(x *tensor.Dense, lengths []int) []nn.Value {
	elems := x.Ints()
	steps := len(elems) / len(g.rows)
	perRow, perStep := steps, 1
	if g.stepsFirst {
		perRow, perStep = 1, len(g.rows)
	}
	for i := range g.rows {
		r, n := &g.rows[i], steps
		if lengths != nil {
			n = lengths[i]
		}
		for step, token := range r.tokens[r.read:][:n] {
			elems[i*perRow+step*perStep] = token
		}
		r.read, g.held[i] = r.read+n, g.held[i]+n
	}
	if g.classes != 0 {
		return append(slices.Clip(g.given), fail.Must(onehot.FromIndices(x, g.classes)))
	}
	return append(slices.Clip(g.given), x)
}

// choose adds a token to each row that goes on.
func (g *generation) choose(logits array.Array) {
	classes := logits.Len() / len(g.rows)
	if logits.Rank() == 0 || classes == 0 || logits.Len() != len(g.rows)*logits.Shape[logits.Rank()-1] ||
		!dtype.IsFloat(logits.Dtype) {
		fail.Shape.With("the model gives %v for one step of %d sequences, want the logits of each", logits.Spec, len(g.rows))
	}
	g.checkLayout()
	for i := range g.rows {
		r, own := &g.rows[i], logits.Buffer.Slice(i*classes, (i+1)*classes)
		switch {
		case r.done:
		case own.Dtype == tensor.Float32:
			r.tokens = append(r.tokens, pick(&g.picker, kernel.Elems[float32](own), r.random))
		default:
			r.tokens = append(r.tokens, pick(&g.picker, kernel.Elems[float64](own), r.random))
		}
	}
	for i := range g.rows {
		r := &g.rows[i]
		token := r.tokens[len(r.tokens)-1]
		if g.each != nil && !r.done {
			fail.Check(g.each(i, token))
		}
		r.done = r.done || slices.Contains(g.stop, token)
	}
}
