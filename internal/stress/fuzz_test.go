package stress

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"math"
	"reflect"
	"runtime/metrics"
	"strings"
	"testing"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/internal/weightfile"
	"github.com/nn/nn/onehot"
)

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// survives fails if load panics, or allocates more than a file of that size can unpack to.
func survives(t *testing.T, load func(string) error, path string, size int) {
	before := allocated()
	if err := load(path); err != nil && strings.Contains(err.Error(), "panic: ") {
		t.Fatal(err)
	}
	if used := allocated() - before; used > 32<<20+uint64(size)<<16 {
		t.Fatalf("a file of %d bytes took %d", size, used)
	}
}

func fuzzFile(f *testing.F, load func(string) error, seeds ...[]byte) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	path := tempPath(f)
	f.Fuzz(func(t *testing.T, content []byte) { survives(t, load, write(t, path, content), len(content)) })
}

func FuzzIDX(f *testing.F) {
	small := append(idxHeader(1, 2), 3, 4)
	fuzzFile(f, loadIDX, small, gzipped(small), idxHeader(1<<15, 1<<15), gzipped(idxHeader(1<<30)), append(idxHeader(), 1))
}

func FuzzNPZ(f *testing.F) {
	member := append(npyHeader("(1,)"), 0, 0, 0, 0)
	fuzzFile(f, loadNPZ, npz(member, uint64(len(member))), npz(npyHeader("(1000000000,)"), 4e9))
}

func FuzzImage(f *testing.F) {
	fuzzFile(f, loadImage, pngClaiming(2, 2), jpegClaiming(2, 2), pngClaiming(9000, 9000), jpegClaiming(9000, 9000))
}

func FuzzCheckpoint(f *testing.F) { fuzzFile(f, resume, checkpoint(f)) }

// FuzzCheckpointState changes what lies behind a sound header: the two JSON texts, and the
// totals that one of them holds as gob.
func FuzzCheckpointState(f *testing.F) {
	const positionName, stateKey = "nn.position", "nn.checkpoint"
	path := write(f, tempPath(f), checkpoint(f))
	file, arrays := optest.Must(weightfile.Open(path)), map[string]array.Array{}
	for name := range file.Tensors {
		arrays[name] = optest.Must(file.Read(name))
	}
	optest.NoError(f, file.Close())
	state, position := file.Metadata[stateKey], string(arrays[positionName].Buffer.Bytes())
	f.Add(state, position, []byte(nil))
	f.Add(state, strings.Replace(position, `"Epoch":1`, `"Epoch":-1`, 1), []byte(nil))
	f.Add(strings.Replace(state, `"Steps":[3`, `"Steps":[-3`, 1), strings.Replace(position, `"Updates":3`, `"Updates":-3`, 1), []byte(nil))
	for _, lengths := range [][]byte{{}, {2}, {1, 4, 2}, {2, 3, 2}, {2, 4, 2, 2}} {
		f.Add(state, position, lengths)
		f.Add(state, strings.Replace(position, `"Finished"`, `"Other"`, 1), lengths)
	}
	f.Fuzz(func(t *testing.T, state, position string, lengths []byte) {
		text := withTotals([]byte(position+" "), lengths)
		arrays[positionName] = array.FromSlice(text, len(text))
		optest.NoError(t, weightfile.Write(path, arrays, map[string]string{stateKey: state}))
		survives(t, resume, path, len(state)+len(text))
	})
}

// withTotals gives the training tallies of a position totals of the given lengths.
func withTotals(position, lengths []byte) []byte {
	var tally struct{ Totals [][]float64 }
	for _, n := range lengths {
		tally.Totals = append(tally.Totals, make([]float64, n))
	}
	var fields map[string]any
	if lengths == nil || json.Unmarshal(position, &fields) != nil || fields == nil {
		return position
	}
	var encoded bytes.Buffer
	epoch := map[string]any{"Train": optest.Must(&encoded, gob.NewEncoder(&encoded).Encode(tally)).Bytes()}
	if fields["Current"] = epoch; fields["Finished"] != nil {
		fields["Finished"] = []any{epoch}
	}
	return optest.Must(json.Marshal(fields))
}

func FuzzVocabulary(f *testing.F) {
	for _, v := range []any{
		optest.Must(optest.Must(onehot.NewStrings([]string{"a", "\xff"})).WithDefault("a")), optest.Must(onehot.NewStrings([]string{"b"})),
		optest.Must(onehot.NewRunes("aé")), optest.Must(onehot.NewInts([]int{-1, math.MaxInt})),
	} {
		f.Add(optest.Must(json.Marshal(v)))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		reloads[string](t, text)
		reloads[rune](t, text)
		reloads[int](t, text)
	})
}

// reloads checks that a vocabulary that loads is saved as the same again.
func reloads[L comparable](t *testing.T, text []byte) {
	var first, second onehot.Vocabulary[L]
	survives(t, func(string) error { return first.UnmarshalJSON(text) }, "", len(text))
	if first.Len() > 0 {
		if optest.NoError(t, second.UnmarshalJSON(optest.Must(first.MarshalJSON()))); !reflect.DeepEqual(first, second) {
			t.Fatalf("%v came back as %v", first.Labels(), second.Labels())
		}
	}
}
