package dist

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/ranks"
	"github.com/nn/nn/internal/testkit/optest"
)

// launched is the group of a test process that mpirun has started.
var launched *Group

// onRanks runs a test as a rank of mpirun's job, or else on 2 and on 3 goroutines.
func onRanks(t *testing.T, test func(*testing.T, *Group)) {
	if launched != nil {
		test(t, launched)
		return
	}
	for size := 2; size <= 3; size++ {
		inProcess(t, size, func(t *testing.T, g *Group, _ *wire) {
			test(t, g)
			optest.NoError(t, g.Close())
		})
	}
}

// inProcess runs a test on goroutines, each a rank of one machine.
func inProcess(t *testing.T, size int, test func(*testing.T, *Group, *wire)) {
	if launched != nil {
		t.Skip("it needs no MPI")
	}
	h := &hub{offers: make([][]byte, size)}
	h.changed.L = &h.mu
	var running sync.WaitGroup
	for rank := range size {
		running.Go(func() {
			t.Run(fmt.Sprintf("rank %d of %d", rank, size), func(t *testing.T) {
				w := &wire{hub: h, rank: rank}
				g, _ := join(ranks.New(w, rank, size), place{})
				defer func() { _ = g.Close() }()
				test(t, g, w)
			})
		})
	}
	running.Wait()
}

// hub is where the goroutines meet.
type hub struct {
	mu             sync.Mutex
	changed        sync.Cond
	offers, last   [][]byte
	arrived, round int
	ended          bool
}

// wire is one goroutine's ranks.Transport. Like MPI, it owns a buffer from the start of a sum to its end.
type wire struct {
	*hub
	rank    int
	pending []kernel.Buffer
	onSum   func(kernel.Buffer)
}

func (w *wire) meet(mine []byte) ([][]byte, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	round := w.round
	w.offers[w.rank] = slices.Clone(mine)
	if w.arrived++; w.arrived == len(w.offers) {
		w.last, w.arrived, w.round = slices.Clone(w.offers), 0, round+1
		w.changed.Broadcast()
	}
	for w.round == round {
		if w.ended {
			return nil, errors.New("the launcher has ended the job")
		}
		w.changed.Wait()
	}
	return w.last, nil
}

func (w *wire) Gather(all []byte, _ []int, mine []byte) error {
	offers, err := w.meet(mine)
	copy(all, slices.Concat(offers...))
	return err
}

func (w *wire) Broadcast(data []byte) error {
	offers, err := w.meet(data)
	if err == nil {
		copy(data, offers[0])
	}
	return err
}

func (w *wire) StartSum(floats kernel.Buffer) error {
	if w.pending = append(w.pending, floats); w.onSum != nil {
		w.onSum(floats)
	}
	return nil
}

func (w *wire) Wait() error {
	for ; len(w.pending) > 0; w.pending = w.pending[1:] {
		floats := w.pending[0]
		offers, err := w.meet(floats.Bytes())
		if err != nil {
			return err
		}
		clear(floats.Bytes())
		for _, offer := range offers {
			switch {
			case len(offer) != floats.Size():
				return fmt.Errorf("a sum of %d bytes met one of %d", floats.Size(), len(offer))
			case floats.Dtype == tensor.Float32:
				add(kernel.Elems[float32](floats), offer)
			default:
				add(kernel.Elems[float64](floats), offer)
			}
		}
	}
	return nil
}

func add[T kernel.Float](sums []T, offer []byte) {
	for i, v := range ranks.Numbers[T](offer) {
		sums[i] += v
	}
}

func (w *wire) Close(bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ended = true
	w.changed.Broadcast()
	return nil
}
