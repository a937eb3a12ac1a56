package ranks

import (
	"fmt"
	"os"
	"slices"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/engine"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
	"github.com/nn/nn/internal/learn"
	"github.com/nn/nn/internal/weightfile"
)

// Reducer returns the group as a training step uses it, or nil for a process on its own.
func (g *Group) Reducer() learn.Reducer {
	if g == nil {
		return nil
	}
	return reducer{g}
}

type reducer struct{ *Group }

func (reducer) Common(err error) error                { return Common(err) }
func (r reducer) Agree(topic string, err error) error { return r.Group.Agree(topic, err, nil) }

func (r reducer) Sums(on *kernel.Backend, arrays []kernel.Buffer) learn.Sums {
	return r.Group.Sums(on, arrays)
}

func (r reducer) Meet(topic string, own *learn.Report, err error) (reports []learn.Report) {
	var mine Message
	if own != nil {
		mine = Message{Bytes([]int{own.Size}), Bytes(own.Forms), Bytes(own.Updates), Bytes(own.Parts)}
		for _, figure := range own.More {
			mine = append(mine, Bytes(figure))
		}
	}
	for rank, m := range r.Gather(topic, err, mine...) {
		if len(m) == 0 {
			continue
		}
		report := learn.Report{Rank: rank, Size: Numbers[int](m[0])[0], Forms: Numbers[learn.Form](m[1]),
			Updates: Numbers[bool](m[2]), Parts: Numbers[learn.Part](m[3])}
		for _, figure := range m[4:] {
			report.More = append(report.More, Numbers[float64](figure))
		}
		reports = append(reports, report)
	}
	return reports
}

func (r reducer) UniteRows(tables [][]int) [][]int {
	mine, united := make(Message, len(tables)), make([][]int, len(tables))
	for i, rows := range tables {
		mine[i] = Bytes(rows)
	}
	for _, m := range r.Gather("listing the rows used", nil, mine...) {
		for i := range united {
			united[i] = append(united[i], Numbers[int](m[i])...)
		}
	}
	return united
}

// ShareStatistics takes the mean of floats, by the size of the shares. An integer, such as a count
// of batches, is that of the first share.
func (r reducer) ShareStatistics(m *engine.Model, reports []learn.Report) {
	var floats []kernel.Buffer
	var updated, integers []*engine.Param
	var mine Message
	for i, p := range m.Params() {
		if !slices.ContainsFunc(reports, func(report learn.Report) bool { return report.Updates[i] }) {
			continue
		}
		updated = append(updated, p)
		if dtype.IsFloat(p.Stored().Dtype) {
			floats = append(floats, p.Stored().Buffer)
		} else {
			integers, mine = append(integers, p), append(mine, fail.Must(p.Stored().On(array.Host)).Buffer.Bytes())
		}
	}
	if updated == nil {
		return
	}
	first := r.Gather("sharing statistics", nil, mine...)[reports[0].Rank]
	for i, p := range integers {
		a := p.Stored()
		fail.Check(a.Backend.Upload(a.Buffer, kernel.HostBuffer(first[i]).View(0, a.Dtype, a.Len())))
	}
	own, total := 0, 0
	for _, report := range reports {
		if total += report.Size; report.Rank == r.rank {
			own = report.Size
		}
	}
	sums := r.Group.Sums(m.Backend(), floats)
	sums.Factor = float64(own) / float64(total)
	sums.Finish()
	for _, p := range updated {
		p.Changed()
	}
}

func (r reducer) Save(own func() []byte, write func(all [][]byte) error) error {
	var mine []byte
	err := fail.Try(func() { mine = own() })
	var all [][]byte
	for _, m := range r.Gather("making a checkpoint", err, mine) {
		all = append(all, m[0])
	}
	return r.OnFirst("saving a checkpoint", func() error { return write(all) })
}

// Open sends the file's content, as other ranks may be on machines that cannot see it.
func (r reducer) Open(path string) *weightfile.File {
	var content []byte
	fail.Check(r.OnFirst("reading a checkpoint", func() (err error) {
		fail.Check(fail.Must(weightfile.Open(path)).Close()) // refuses another kind of file unread
		content, err = os.ReadFile(path)
		return err
	}))
	size := Numbers[int](r.Gather("sending a checkpoint", nil, Bytes([]int{len(content)}))[0][0])[0]
	content = slices.Grow(content, size-len(content))[:size]
	r.Broadcast(content)
	return fail.Must(weightfile.Decode(content))
}

// Align refuses models that differ in their parameters, in those that are trained or in the
// lines that describe their layers. It then gives every rank the values and seed of rank 0.
func (g *Group) Align(m *engine.Model, trained []*engine.Param, layers []string) {
	g.Same("models", outline(m, trained, layers)...)
	if !dtype.IsFloat(m.Dtype()) {
		fail.Type.With("the parameters are of type %v, want floats", m.Dtype().Type)
	}
	m.Change(func() { m.Write(func() { g.Together(func() { g.broadcastModel(m) }) }) })
}

func (g *Group) broadcastModel(m *engine.Model) {
	seed := []int64{m.Random().Seed}
	g.Broadcast(Bytes(seed))
	m.Random().Seed, m.Random().Rank = seed[0], int64(g.rank)
	for _, p := range m.Params() {
		values := fail.Must(p.Current().On(array.Host))
		g.Broadcast(values.Buffer.Bytes())
		if !m.Backend().OnHost {
			p.Store(values)
		}
	}
}

// outline describes all that can be known of a model without running it.
func outline(m *engine.Model, trained []*engine.Param, layers []string) (lines []string) {
	trains := map[*engine.Param]bool{}
	var order []string
	for _, p := range trained {
		trains[p], order = m.Trains(p), append(order, m.NameOf(p))
	}
	for _, p := range m.Named() {
		line := fmt.Sprintf("%s %v of %v", p.Name, p.Param.Shape, p.Param.Stored().Dtype.Type)
		if first := m.NameOf(p.Param); first != p.Name {
			line += " tied to " + first
		} else if !trains[p.Param] {
			line += " untrained"
		}
		lines = append(lines, line)
	}
	return slices.Concat(lines, layers, order)
}
