package nn_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/op"
	"github.com/nn/nn/rnn"
)

const streamTokens, streamWidth = 11, 16

func languageModel(middle ...nn.Layer) nn.Layer {
	return nn.Chain(layers.NewEmbedding(streamTokens, streamWidth), nn.Chain(middle...), layers.NewDense(streamWidth, streamTokens))
}

func llamaBlock(options ...attention.BlockOption) *attention.Block {
	return attention.NewBlock(streamWidth, 4, 24, append(options, attention.Causal(), attention.PreNorm(), attention.Groups(2),
		attention.Rotate(attention.Rotary{}), attention.Gate(), attention.Separate())...)
}

// ownAttention is a user's layer, with values of another width.
type ownAttention struct{ Value, Out *layers.Dense }

func (a *ownAttention) Params() []nn.NamedParam { return nn.ParamsOf(a) }

func (a *ownAttention) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	turned := nn.Must(attention.Rotary{Width: 4, Interleaved: true}.Run(s, x, 2, nil))
	value := nn.Must(a.Value.Forward(s, x))
	return a.Out.Forward(s, nn.Must(attention.AttendCached(s, turned, turned, value, 2, attention.Mask{Causal: true})))
}

// seeded starts a recurrent layer from a state of its own making, as a decoder does from an encoder's.
type seeded struct {
	Start *nn.Param
	GRU   *rnn.Layer
}

func (l *seeded) Params() []nn.NamedParam { return nn.ParamsOf(l) }

func (l *seeded) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	start := nn.Must(s.Once(func() (*nn.Node, error) { return op.Tanh(s.Param(l.Start)) }))
	y, _, err := l.GRU.Run(s, x, []*nn.Node{nn.Must(op.Add(optest.Must(l.GRU.Initial(s, x))[0], start))}, nil)
	return y, err
}

var streamed = map[string]func() nn.Layer{
	"gpt": func() nn.Layer {
		return languageModel(attention.NewPositions(80, streamWidth), attention.NewBlock(streamWidth, 2, 24, attention.Causal()))
	},
	"llama": func() nn.Layer {
		return languageModel(llamaBlock(), llamaBlock(attention.Window(5), attention.HeadWidth(6)))
	},
	"own attention": func() nn.Layer {
		return languageModel(&attention.Sinusoidal{}, &ownAttention{layers.NewDense(streamWidth, 6), layers.NewDense(6, streamWidth)})
	},
	"shared block": func() nn.Layer { b := llamaBlock(); return languageModel(b, b) },
	"recurrent": func() nn.Layer {
		return languageModel(rnn.NewLSTM(streamWidth, streamWidth, rnn.BatchFirst(), rnn.Layers(2), rnn.LearnedState()), llamaBlock(),
			layers.Permute(1, 0, 2), rnn.NewScan(rnn.NewGRUCell(streamWidth, streamWidth)), layers.Permute(1, 0, 2))
	},
	"given state": func() nn.Layer {
		return languageModel(&seeded{nn.NewParam(nn.Normal(1), streamWidth), rnn.NewGRU(streamWidth, streamWidth, rnn.BatchFirst())})
	},
	"stateful": func() nn.Layer {
		return languageModel(rnn.NewStateful(rnn.NewGRU(streamWidth, streamWidth, rnn.BatchFirst())))
	},
}

func randomTokens(r *rand.Rand, batch, steps int) [][]int {
	rows := make([][]int, batch)
	for i := range batch * steps {
		rows[i%batch] = append(rows[i%batch], r.IntN(streamTokens))
	}
	return rows
}

// readInPieces gives a stream the rows in random pieces, some without outputs, and compares the others' with want.
func readInPieces(r *rand.Rand, stream *nn.Stream, rows [][]int, want []float64, ragged bool) error {
	read, total := make([]int, len(rows)), len(rows[0])
	for slices.Min(read) < total {
		steps := min([]int{1, 1, 2, 5, 37}[r.IntN(5)], total-slices.Min(read))
		piece, lengths := randomTokens(r, len(rows), steps), slices.Repeat([]int{steps}, len(rows))
		var given []int
		for b := range rows {
			if ragged {
				lengths[b], given = min(r.IntN(steps+1), total-read[b]), lengths
			}
			copy(piece[b], rows[b][read[b]:][:lengths[b]])
			read[b] += lengths[b]
		}
		if r.IntN(5) == 0 {
			if err := stream.Read(given, optest.Must(nn.Tensor(piece))); err != nil {
				return err
			}
			continue
		}
		out, err := stream.RunPadded(nil, given, optest.Must(nn.Tensor(piece)))
		if err != nil {
			return err
		}
		for i, got := range optest.Floats(out[0]) {
			b, step := i/streamTokens/steps, i/streamTokens%steps
			at := read[b] - lengths[b] + step
			if step >= lengths[b] {
				continue
			}
			if by := got - want[(b*total+at)*streamTokens+i%streamTokens]; !(max(by, -by) <= 1e-5) {
				return fmt.Errorf("a logit at step %d of sequence %d is out by %v", at, b, by)
			}
		}
	}
	if got := stream.Lengths(); !slices.Equal(got, read) {
		return fmt.Errorf("the lengths are %v, want %v", got, read)
	}
	return nil
}

func TestStreamsMatchWholeSequences(t *testing.T) {
	for name, build := range streamed {
		for _, d := range optest.Devices() {
			model := optest.Must(nn.NewModel(build(), nn.Seed(1), nn.On(d)))
			frozen, rows := optest.Must(model.Freeze()), randomTokens(rand.New(rand.NewPCG(1, 1)), 3, 80)
			want := optest.Floats(optest.Must(model.Predict(optest.Must(nn.Tensor(rows)))))
			var conversations sync.WaitGroup
			for i, stream := range []*nn.Stream{frozen.NewStream(), frozen.NewStream(), frozen.NewStream(), model.NewStream()} {
				conversations.Go(func() {
					r := rand.New(rand.NewPCG(uint64(i), 2))
					for _, batch := range []int{1, 3} {
						stream.Reset()
						if err := readInPieces(r, stream, rows[:batch], want, i > 0); err != nil {
							t.Errorf("%s on %v, stream %d: %v", name, d, i, err)
						}
					}
				})
			}
			conversations.Wait()
		}
	}
}

func tokenRow(tokens ...int) nn.Value { return optest.Of(tokens, 1, len(tokens)) }

func TestStreamSurvivesFailureAndCloning(t *testing.T) {
	for _, d := range optest.Devices() {
		frozen := optest.Must(optest.Must(nn.NewModel(streamed["recurrent"](), nn.On(d))).Freeze())
		want, stream := optest.Floats(optest.Must(frozen.Predict(tokenRow(1, 2, 3))))[2*streamTokens:], frozen.NewStream()
		optest.NoError(t, stream.Read(nil, tokenRow(1, 2)))
		optest.WantError(t, stream.Read(nil, tokenRow(4, 99)), "99")
		optest.WantError(t, stream.Read([]int{2}, tokenRow(4)), "length 2, want 0 to 1")
		optest.WantError(t, stream.Read([]int{1, 1}, tokenRow(4)), "2 lengths for 1 sequences")
		optest.WantError(t, stream.Read(nil, optest.Of([]int{1, 2}, 2, 1)), "holds 1 sequences", "Reset")
		optest.NoError(t, optest.Must(stream.Clone()).Read(nil, tokenRow(7, 7)))
		for _, each := range []*nn.Stream{optest.Must(stream.Clone()), stream} {
			optest.Close(t, "logits", optest.Must(each.Predict(tokenRow(3))), optest.Of(want, 1, 1, streamTokens), 1e-5)
		}
	}
}

func TestWindowsOutlastFailuresAndCloning(t *testing.T) {
	for _, d := range optest.Devices() {
		net := languageModel(llamaBlock(attention.Window(1)), llamaBlock(attention.Window(40)), llamaBlock(attention.Window(3)))
		model, text := optest.Must(nn.NewModel(net, nn.Seed(1), nn.On(d))), randomTokens(rand.New(rand.NewPCG(1, 1)), 1, 180)[0]
		want, stream := optest.Floats(optest.Must(model.Predict(tokenRow(text...)))), model.NewStream()
		for at := 0; at < len(text); at += 20 {
			optest.WantError(t, stream.Read(nil, tokenRow(4, 99)), "99")
			stream = optest.Must(stream.Clone())
			optest.Close(t, "logits", optest.Must(stream.Predict(tokenRow(text[at:][:20]...))),
				optest.Of(want[at*streamTokens:][:20*streamTokens], 1, 20, streamTokens), 1e-5)
		}
	}
}

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestCachesKeepOnlyWhatIsSeen(t *testing.T) {
	const width, piece, pieces = 256, 64, 32
	const everyStep = 2 * 4 * width * piece * pieces // bytes
	read := func(stream *nn.Stream, pieces int) *nn.Stream {
		x := optest.Random32(1, 1, piece, 4)
		for range pieces {
			optest.NoError(t, stream.Read(nil, x))
		}
		return stream
	}
	newStream := func(window int) *nn.Stream {
		return newModel(attention.NewMultiHead(4, 1, attention.HeadWidth(width), attention.Causal(), attention.Window(window))).NewStream()
	}
	windowed, reused := read(newStream(16), 2), read(newStream(0), pieces)
	if got := allocatedBy(func() { read(windowed, pieces) }); got > everyStep/4 {
		t.Errorf("a window of 16 allocates %d bytes for %d steps", got, piece*pieces)
	}
	reused.Reset()
	read(reused, 1)
	if got := allocatedBy(func() { optest.Must(reused.Clone()) }); got > everyStep/4 {
		t.Errorf("a clone of %d steps takes %d bytes", piece, got)
	}
}

// windowed attends to its input through the cache, or else without.
type windowed struct {
	Window   int
	Uncached bool
}

func (*windowed) Params() []nn.NamedParam { return nil }

func (l *windowed) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	mask := attention.Mask{Causal: true, Window: l.Window}
	if l.Uncached {
		return attention.Attend(x, x, x, 1, mask)
	}
	return attention.AttendCached(s, x, x, x, 1, mask)
}

func TestStreamRefusesAnotherWindow(t *testing.T) {
	l, x := &windowed{Window: 2}, optest.Random32(1, 1, 3, 4)
	stream := newModel(l).NewStream()
	optest.NoError(t, stream.Read(nil, x))
	l.Window = 3
	optest.WantError(t, stream.Read(nil, x), "window of 2", "window of 3", "Reset")
	stream.Reset()
	optest.NoError(t, stream.Read(nil, x))
}

func TestStreamReadsAnEmptyPiece(t *testing.T) {
	model := newModel(streamed["llama"]())
	stream := model.NewStream()
	optest.Must(stream.Predict(optest.Of([]int{}, 1, 0)))
	optest.Close(t, "logits", optest.Must(stream.Predict(tokenRow(3))), optest.Must(model.Predict(tokenRow(3))), 1e-5)
}

// graphCounter counts the graphs that are built.
type graphCounter struct {
	nn.Layer
	graphs int
}

func (c *graphCounter) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	c.graphs++
	return c.Layer.Forward(s, x)
}

func TestStepsShareAPlanAndAllocateLittle(t *testing.T) {
	const width, steps = 4096, 150
	net := &graphCounter{Layer: attention.NewMultiHead(width, 8, attention.Causal(), attention.Rotate(attention.Rotary{}),
		attention.HeadWidth(8))}
	stream, x := optest.Must(newModel(net).Freeze()).NewStream(), optest.Random32(1, 2, 1, width)
	var dst []nn.Value
	var allocated uint64
	for range 2 { // the cache grows the first time
		stream.Reset()
		allocated = allocatedBy(func() {
			for range steps {
				dst = optest.Must(stream.Run(dst, x))
			}
		})
	}
	if perStep := allocated / steps; net.graphs != 1 || perStep > 4*width {
		t.Fatalf("%d graphs were built, and a step allocates %d bytes", net.graphs, perStep)
	}
}

// translating takes a source, its lengths and the target.
type translating struct {
	Embed   nn.Layer
	Encoder *attention.Block
	Decoder *attention.DecoderBlock
}

func (n *translating) Params() []nn.NamedParam { return nn.ParamsOf(n) }

func (n *translating) ForwardAll(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
	memory := nn.Must(s.Once(func() (*nn.Node, error) { return n.Encoder.Run(s, nn.Must(n.Embed.Forward(s, in[0])), in[1]) }))
	return optest.One(n.Decoder.Run(s, nn.Must(n.Embed.Forward(s, in[2])), memory, in[1], nil))
}

func TestStreamRunsAnEncoderOnce(t *testing.T) {
	for _, d := range optest.Devices() {
		model := optest.Must(nn.NewNetworkModel(&translating{nn.Chain(layers.NewEmbedding(9, 8), attention.NewPositions(5, 8)),
			attention.NewBlock(8, 2, 8, attention.Causal()), attention.NewDecoderBlock(8, 2, 8, attention.Causal())}, nn.On(d)))
		source, lengths, stream := tokenRow(1, 2, 3, 4), optest.Of([]int{3}, 1), model.NewStream()
		want := optest.Floats(optest.Must(model.Run(nil, source, lengths, tokenRow(5, 6, 7)))[0])
		for i := range 3 {
			got := optest.Must(stream.Run(nil, source, lengths, tokenRow(5+i)))[0]
			optest.Close(t, "features", got, optest.Of(want[8*i:][:8], 1, 1, 8), 1e-5)
			source = tokenRow(0, 0, 0, 0)
		}
	}
}

// summing carries the sum of its inputs.
type summing struct{ state nn.State }

func (*summing) Params() []nn.NamedParam { return nil }

func (l *summing) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	sum := nn.Must(op.Add(x, s.Carried(&l.state, nn.Must(op.FullLike(x, 0)))))
	s.Carry(&l.state, sum)
	return sum, nil
}

func TestEachStreamCarriesItsOwnState(t *testing.T) {
	frozen, x := optest.Must(newModel(&summing{}).Freeze()), optest.Of([]float32{2}, 1)
	first, second := frozen.NewStream(), frozen.NewStream()
	for i, stream := range []*nn.Stream{first, first, second, first} {
		optest.Close(t, "sum", optest.Must(stream.Predict(x)), optest.Of([]float32{2, 4, 2, 6}[i:][:1], 1), 0)
	}
	optest.WantError(t, first.Read(nil, optest.Random32(1, 2)), "the stream holds float32 [1]", "Reset")
}

// forgetful carries a recurrent layer's state itself, and clears it for each piece.
type forgetful struct {
	*rnn.Layer
	state nn.State
}

func (l *forgetful) Forward(s *nn.Scope, x *nn.Node) (*nn.Node, error) {
	cleared := nn.Must(op.Scale(s.Carried(&l.state, optest.Must(l.Initial(s, x))[0]), 0))
	y, last, err := l.Run(s, x, []*nn.Node{cleared}, nil)
	if err == nil {
		s.Carry(&l.state, last[0])
	}
	return y, err
}

func TestStreamLeavesCarriedStateToItsOwner(t *testing.T) {
	stream, x := newModel(&forgetful{Layer: rnn.NewGRU(4, 4)}).NewStream(), optest.Random32(1, 3, 2, 4)
	first := optest.Must(stream.Predict(x))
	optest.Close(t, "second piece", optest.Must(stream.Predict(x)), first, 0)
}

func TestStreamRefusals(t *testing.T) {
	for want, l := range map[string]nn.Layer{
		"not causal":                     attention.NewBlock(4, 2, 8),
		"use attention.AttendCached":     &windowed{Uncached: true},
		"bidirectional":                  rnn.NewGRU(4, 4, rnn.Bidirectional()),
		"positions for only 2":           attention.NewPositions(2, 4),
		"causal convolution":             conv.New1D(3, 3, 2, conv.Causal()),
		"has not asked Scope.Steps":      &summing{},
		"an earlier layer of the stream": nn.Chain(&attention.Sinusoidal{}, rnn.NewGRU(4, 4)),
	} {
		optest.WantError(t, newModel(l).NewStream().Read([]int{3, 1}, optest.Random32(1, 2, 3, 4)), want)
	}
}

// BenchmarkStreamStep reads 64 tokens one by one, in caches that have grown to different capacities.
func BenchmarkStreamStep(b *testing.B) {
	frozen := optest.Must(newModel(languageModel(llamaBlock(attention.HeadWidth(64), attention.Window(64)))).Freeze())
	for _, capacity := range []int{64, 1 << 14, 1 << 17} {
		stream, token := frozen.NewStream(), tokenRow(1)
		optest.NoError(b, stream.Read(nil, tokenRow(make([]int, capacity)...)))
		b.Run(fmt.Sprint("capacity ", capacity), func(b *testing.B) {
			var dst []nn.Value
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if i%64 == 0 {
					stream.Reset()
				}
				dst = optest.Must(stream.Run(dst, token))
			}
		})
	}
}
