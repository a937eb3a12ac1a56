package loss_test

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/loss"
	"github.com/nn/nn/onehot"
	"github.com/nn/nn/op"
)

// overAllPaths is CTC by its definition, for one sample of 3 classes whose blank is 0.
func overAllPaths(logits []float64, labels []int) float64 {
	total, steps := 0.0, len(logits)/3
	for code := range int(math.Pow(3, float64(steps))) {
		path, p := make([]int, steps), 1.0
		for step := range path {
			x := logits[3*step:]
			path[step], code = code%3, code/3
			p *= math.Exp(x[path[step]]) / (math.Exp(x[0]) + math.Exp(x[1]) + math.Exp(x[2]))
		}
		if slices.Equal(slices.DeleteFunc(slices.Compact(path), func(class int) bool { return class == 0 }), labels) {
			total += p
		}
	}
	return -math.Log(total)
}

func TestCTCSumsAllPaths(t *testing.T) {
	logits := optest.Floats(optest.Random(1, 5, 3))
	logits[4] = math.Inf(-1)
	for _, labels := range [][]int{{}, {1}, {2, 2}, {1, 2, 1}, {2, 2, 2}, {1, 1, 1}, {1, 1, 2, 2}} {
		want := optest.Of([]float64{overAllPaths(logits, labels)})
		for _, padding := range [][]int{{}, {0, 0}, {-100}} {
			target := slices.Concat(labels, padding)
			got := valueOf(loss.CTC(loss.Sum), optest.Of(logits, 5, 1, 3), optest.Must(nn.Tensor(target, 1, len(target))))
			optest.Close(t, fmt.Sprint("the loss of ", target), got, want, 1e-13)
		}
	}
}

func TestCTCTakesEveryFormOfTarget(t *testing.T) {
	logits, target := optest.Random(1, 6, 2, 4), optest.Of([]int{3, 3, 1, 2, 0, 0}, 2, 3)
	want := optest.Check(t, asFunc(loss.CTC()), logits, target).Outputs[0]
	forms := []nn.Value{optest.Must(onehot.FromIndices(target, 4)), optest.Of([]int32{3, 3, 1, 2, -1, -1}, 2, 3)}
	for _, dt := range []tensor.Dtype{tensor.Uint8, tensor.Int16, tensor.Uint32} {
		forms = append(forms, optest.Must(data.Convert(target, dt)))
	}
	for _, form := range forms {
		optest.Close(t, fmt.Sprint(form.Dtype()), optest.Check(t, asFunc(loss.CTC()), logits, form).Outputs[0], want, 0)
	}
	optest.Check(t, asFunc(loss.CTC()), logits, optest.Must(nn.Tensor([]int{}, 2, 0)))
}

func TestCTCRefusesBadInput(t *testing.T) {
	logits, target := optest.Random(1, 4, 2, 3), optest.Of([]int{1, 2, 0, 1}, 2, 2)
	wantErrorOnEachDevice(t, loss.CTC(), logits, target, "position 2", "is the blank, 0", "loss.Blank")
	wantErrorOnEachDevice(t, loss.CTC(), logits, optest.Of([]int{1, 3, 1, 1}, 2, 2), "index 3 at position 1")
	wantErrorOnEachDevice(t, loss.CTC(loss.Blank(3)), logits, target, "the blank is class 3")
	wantErrorOnEachDevice(t, loss.CTC(loss.BatchFirst()), logits, target, "[4, labels]")
	wantErrorOnEachDevice(t, loss.CTC(), logits, optest.Random(1, 2, 2), "integer labels")
	wantErrorOnEachDevice(t, loss.CTC(), optest.Random(1, 4, 3), target, "[steps, batch, classes]")
	wantErrorOnEachDevice(t, func(x, target *nn.Node) (*nn.Node, error) {
		slope := optest.Must(op.Grad(nn.Must(loss.CTC(loss.Blank(2))(x, target)), x))[0]
		second, err := op.Grad(nn.Must(op.Of(slope).Square().Sum().Node()), x)
		if err != nil {
			return nil, err
		}
		return second[0], nil
	}, logits, target, "ctc", "second derivatives")
}

func ExampleDecodeCTC() {
	best, _ := onehot.FromIndices(optest.Of([]int{1, 1, 0, 1, 2, 0, 2, 2, 0, 1}, 2, 5), 3)
	elements, _ := nn.Float32s(best)
	scores, _ := nn.Tensor(elements, 2, 5, 3)
	fmt.Println(loss.DecodeCTC(scores, nil, loss.BatchFirst()))
	// Output: [[1 1 2] [2 1]] <nil>
}

func TestDecodeCTC(t *testing.T) {
	scores := optest.Of([]float32{1, 0, 0, 0, 0, 1, 1, 0, 0, 0, 1, 0, 0, 1, 0, 1, 0, 0}, 3, 2, 3) // 0 0 1, and 2 1 0
	for _, d := range optest.Devices() {
		got, err := loss.DecodeCTC(optest.Must(d.Upload(scores)), optest.Of([]int{3, 1}, 2), loss.Blank(2))
		if want := [][]int{{0, 1}, {}}; err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %v and error %v, want %v", got, err, want)
		}
	}
	_, err := loss.DecodeCTC(scores, optest.Of([]int{3, 4}, 2))
	optest.WantError(t, err, "sample 1 has length 4, want 0 to 3")
	_, err = loss.DecodeCTC(scores, optest.Of([]int{3}, 1))
	optest.WantError(t, err, "shape [2]")
}

// BenchmarkCTC times both passes, from logits.
func BenchmarkCTC(b *testing.B) {
	for _, s := range []struct{ steps, batch, classes, labels int }{{32, 64, 37, 8}, {400, 32, 29, 100}, {150, 16, 5000, 30}} {
		b.Run(fmt.Sprint(s), func(b *testing.B) {
			labels := make([]int, s.batch*s.labels)
			for i := range labels {
				labels[i] = 1 + i*7%(s.classes-1)
			}
			x, target := optest.Random32(1, s.steps, s.batch, s.classes), optest.Of(labels, s.batch, s.labels)
			model := optest.Must(nn.NewNetworkModel(asFunc(loss.CTC())))
			passes := model.Program(nn.Training, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
				cost := optest.Must(s.Forward(in...))
				dx, err := s.Grad(cost[0], in[0])
				return append(cost, dx...), err
			})
			dst := optest.Must(passes.Run(nil, x, target))
			b.ReportAllocs()
			for b.Loop() {
				optest.Must(passes.Run(dst, x, target))
			}
		})
	}
}
