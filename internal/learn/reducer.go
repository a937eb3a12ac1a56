package learn

import (
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/weightfile"
)

// Reducer makes one batch of the shares that several processes hold. Each process, or rank,
// makes the same calls in the same order. A topic says what it is doing, for errors.
type Reducer interface {
	Rank() int
	Size() int
	// Together calls f. If f fails, it must be with an error from another method, or the job cannot go on.
	Together(f func())
	// Common returns an error, or nil, that every rank has at this point.
	Common(err error) error
	// Agree returns an error on every rank if any has one.
	Agree(topic string, err error) error

	// Meet returns the reports of the shares that are not empty. If any rank has an error, all fail.
	Meet(topic string, own *Report, err error) []Report
	// Sums lays out arrays, to be replaced by their sums over the ranks.
	Sums(on *kernel.Backend, arrays []kernel.Buffer) Sums
	// UniteRows returns, for each table, the rows that any rank lists.
	UniteRows(tables [][]int) [][]int
	// ShareStatistics gives every rank the same values of the statistics that any has updated.
	ShareStatistics(m *engine.Model, reports []Report)

	// Save calls write on rank 0 alone, with what each rank's own returned. All get its error.
	Save(own func() []byte, write func(all [][]byte) error) error
	// Open opens rank 0's file on every rank.
	Open(path string) *weightfile.File
}

// Sums replaces arrays by their sums, a few neighbours at a time.
type Sums interface {
	// Next returns the last array that the next Send reads, or -1 if all are sent.
	Next() int
	Send()
	// Finish sends what remains, and writes the sums.
	Finish()
}

// Report is what a rank tells the others of its forward pass.
type Report struct {
	Rank    int
	Size    int    // elements of its first input
	Forms   []Form // of each gradient that it computes
	Updates []bool // whether it updates each of the model's parameters
	Parts   []Part
	More    [][]float64
}

// alone is the Reducer of a process on its own.
type alone struct{}

func (alone) Rank() int                                  { return 0 }
func (alone) Size() int                                  { return 1 }
func (alone) Together(f func())                          { f() }
func (alone) Common(err error) error                     { return err }
func (alone) Agree(_ string, err error) error            { return err }
func (alone) Sums(*kernel.Backend, []kernel.Buffer) Sums { return alone{} }
func (alone) UniteRows(tables [][]int) [][]int           { return tables }
func (alone) ShareStatistics(*engine.Model, []Report)    {}
func (alone) Open(path string) *weightfile.File          { return fail.Must(weightfile.Open(path)) }
func (alone) Next() int                                  { return -1 }
func (alone) Send()                                      {}
func (alone) Finish()                                    {}

func (alone) Meet(_ string, own *Report, err error) []Report {
	fail.Check(err)
	return []Report{*own}
}

func (alone) Save(own func() []byte, write func([][]byte) error) error { return write([][]byte{own()}) }
