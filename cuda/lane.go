//go:build gpu

package cuda

import (
	"cmp"
	"errors"
	"maps"
	"runtime"
	"slices"
	"sync/atomic"
	"unsafe"

	"gorgonia.org/cu"
	"gorgonia.org/tensor"

	"github.com/nn/nn/cuda/internal/driver"
	"github.com/nn/nn/internal/kernel"
)

// lane runs jobs as CUDA graphs. A job's head ends with a kernel that writes its report to pinned
// memory and raises a flag, which the host watches: it goes on while the device runs the tail.
type lane struct {
	*gpu
	status *status
	*mailbox
	report []byte
	gate   kernel.Buffer

	jobs  map[uint64]*recording
	clock int // counts runs
}

// mailbox is Mailbox in lane.cu.
type mailbox struct {
	flag         atomic.Uint32
	width        uint32 // of the report's floats, or 0 for a job without a gate
	firstLimited int
	limit        float64
}

// flagOpened is OPENED in lane.cu.
const flagOpened = 2

const (
	maxReportBytes = 16 << 10 // a larger report takes the copy engine
	maxRecordings  = 16       // of one lane
)

// recording is what a lane remembers of one job.
type recording struct {
	addresses []uint64
	lengths   []int // a stream's cache may grow at the same address
	repeats   int   // runs in a row at those addresses
	patience  int   // the repeats that it takes to record; it doubles whenever that proves a waste
	lastRun   int
	publishes bool // whether the head raises the flag

	graph   *driver.Graph
	scratch []kernel.Buffer // keeps the workspace that the graph uses from the collector
}

// ownedLane is the kernel.Lane. Its lane goes back to the device when it is unreachable.
type ownedLane struct{ *lane }

// NewLane implements kernel.Replayer.
func (g *gpu) NewLane() (kernel.Lane, error) {
	owned := new(ownedLane)
	err := g.do(func() (err error) {
		if last := len(g.idleLanes) - 1; last >= 0 {
			owned.lane, g.idleLanes = g.idleLanes[last], g.idleLanes[:last]
		} else {
			owned.lane, err = g.newLane()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	runtime.AddCleanup(owned, func(l *lane) {
		_ = g.do(func() error { // a closed device has released everything
			g.idleLanes = append(g.idleLanes, l)
			return l.forgetAll()
		})
	}, owned.lane)
	return owned, nil
}

func (g *gpu) newLane() (*lane, error) {
	memory, err := g.pinned(alignment + maxReportBytes)
	if err != nil {
		return nil, err
	}
	l := &lane{gpu: g, mailbox: (*mailbox)(unsafe.Pointer(&memory[0])), report: memory[alignment:], jobs: map[uint64]*recording{}}
	g.onClose(l.forgetAll)
	if l.gate, err = g.alloc(tensor.Uint32, 1); err != nil {
		return nil, err
	}
	l.status, err = g.newStatus()
	return l, err
}

func (l *lane) forgetAll() (err error) {
	for _, r := range l.jobs {
		err = errors.Join(err, r.forget())
	}
	clear(l.jobs)
	return err
}

func (r *recording) forget() (err error) {
	if r.graph != nil {
		err = r.graph.Destroy()
	}
	r.graph, r.scratch, r.repeats = nil, nil, 0
	return err
}

// Run implements kernel.Lane.
func (l *ownedLane) Run(job kernel.Job) error {
	defer runtime.KeepAlive(l)
	words := reportWords(job.Report)
	waiting := false
	err := l.do(func() error {
		l.setConditions(&job, words)
		r, err := l.recordingOf(&job)
		if err == nil {
			err = l.start(&job, r, words)
		}
		if err != nil {
			return l.abandon(err)
		}
		waiting = r.publishes
		return nil
	})
	var queueing error
	if waiting && l.width != 0 {
		queueing = job.Gate.Queue(l.gate)
	}
	for waiting && err == nil {
		err = l.do(func() error { // lets other goroutines in between turns
			if arrived, err := l.watch(); !arrived {
				return err
			}
			waiting = false
			if l.flag.Load() == flagOpened { // any fault is of later work
				job.Gate.Opened = true
			} else if l.status.mirror.source != 0 || l.main.status.mirror.source != 0 {
				return l.abandon(nil)
			}
			if words > 0 {
				l.counts.Downloads++
				l.counts.DownloadedBytes += int64(copy(job.Host.Bytes(), l.report))
			}
			return nil
		})
	}
	if err == nil && words == 0 && !job.Report.IsZero() {
		return l.Download(job.Host, job.Report)
	}
	return cmp.Or(err, queueing)
}

// setConditions tells the device when to open the job's gate. The last job has finished with the mailbox.
func (l *lane) setConditions(job *kernel.Job, words int) {
	l.width = 0
	if gate, dt := job.Gate, job.Report.Dtype; gate != nil && words > 0 && (dt == tensor.Float32 || dt == tensor.Float64) {
		l.width, l.firstLimited, l.limit = uint32(dt.Size()), job.Report.Len-gate.Limited, gate.Limit
	}
}

// reportWords returns the length of a report in 4-byte words, or 0 unless it can go by way of the lane's memory.
func reportWords(report kernel.Buffer) int {
	if report.Size() > maxReportBytes || (report.Size()|report.Offset)%4 != 0 {
		return 0
	}
	return report.Size() / 4
}

// recordingOf returns what is known of the job. It drops a graph whose buffers have moved.
func (l *lane) recordingOf(job *kernel.Job) (*recording, error) {
	r := l.jobs[job.ID]
	if r == nil {
		r = &recording{addresses: make([]uint64, len(job.Buffers)), lengths: make([]int, len(job.Buffers)), patience: 1}
		l.jobs[job.ID] = r
	}
	l.clock++
	r.lastRun = l.clock
	if len(l.jobs) > maxRecordings {
		oldest := slices.MinFunc(slices.Collect(maps.Keys(l.jobs)), func(a, b uint64) int { return l.jobs[a].lastRun - l.jobs[b].lastRun })
		defer delete(l.jobs, oldest)
		if err := l.jobs[oldest].forget(); err != nil {
			return nil, err
		}
	}
	for i, b := range job.Buffers {
		address, err := l.address(b)
		if err == nil && (address != r.addresses[i] || b.Len != r.lengths[i]) {
			if r.graph != nil && r.repeats < 16*r.patience {
				r.patience *= 2
			}
			r.addresses[i], r.lengths[i], err = address, b.Len, r.forget()
		}
		if err != nil {
			return nil, err
		}
	}
	return r, nil
}

// start queues the job. A first run is never recorded, so that it can load kernels and grow the workspace.
func (l *lane) start(job *kernel.Job, r *recording, words int) error {
	q := l.main
	l.flag.Store(0)
	if r.graph == nil && r.repeats >= r.patience {
		if err := l.record(job, r, words); err != nil {
			return err
		}
	}
	var err error
	if r.graph == nil {
		err = l.launchAll(job, r, words)
	} else {
		q.countLaunch()
		err = l.failed("the launch of a graph", l.withRoom(func() error { return r.graph.Launch(q.stream) }))
	}
	if err == nil {
		r.repeats++
	}
	return err
}

// record leaves the job without a graph if there is no memory for one.
func (l *lane) record(job *kernel.Job, r *recording, words int) error {
	workspace := l.workspace
	graph, err := makeWithRoom(l.gpu, func() (driver.Graph, error) { return l.capture(job, r, words) })
	if lacksMemory(err) {
		r.patience = 2 * r.repeats
		return nil
	}
	if err == nil {
		r.graph, r.scratch = &graph, []kernel.Buffer{workspace, l.workspace}
	}
	return err
}

func (l *lane) capture(job *kernel.Job, r *recording, words int) (driver.Graph, error) {
	l.card.recordings.RLock()
	defer l.card.recordings.RUnlock()
	if err := driver.BeginCapture(l.main.stream); err != nil {
		return driver.Graph{}, l.failed("recording a graph", err)
	}
	launches := l.counts.Launches
	l.capturing = true
	err := l.launchAll(job, r, words)
	graph, ending := driver.EndCapture(l.main.stream)
	l.capturing, l.counts.Launches = false, launches
	if ending != nil {
		return driver.Graph{}, cmp.Or(err, l.failed("recording a graph", ending))
	}
	if err != nil {
		return driver.Graph{}, errors.Join(err, graph.Destroy())
	}
	return graph, nil
}

func (l *lane) launchAll(job *kernel.Job, r *recording, words int) error {
	q := l.main
	shared := q.status
	defer func() { q.status = shared }()
	q.status, q.checksIndices = l.status, false
	if err := job.Head(q.inJob); err != nil {
		return err
	}
	if r.publishes = q.checksIndices || !job.Report.IsZero(); r.publishes {
		q.err = nil
		q.launch("lane.publish", untyped, q.blocks(1), uintptr(unsafe.Pointer(l.mailbox)), uintptr(unsafe.Pointer(&l.report[0])),
			job.Report, words, l.gate, l.status.words, shared.words)
		if q.err != nil {
			return q.err
		}
	}
	if job.Tail == nil {
		return nil
	}
	return job.Tail(q.inJob)
}

// watch waits some microseconds for the flag, and then asks whether the device has failed instead.
func (l *lane) watch() (arrived bool, err error) {
	for range 1 << 12 {
		if l.flag.Load() != 0 {
			return true, nil
		}
	}
	if err := l.main.stream.Query(); err != nil && !errors.Is(err, cu.NotReady) {
		return false, l.failed("queued work", err)
	}
	return false, nil
}

// abandon waits for what a failed job has queued, so that none of it reaches the next, and returns the first error.
func (l *lane) abandon(err error) error {
	return cmp.Or(l.sync(), l.takeFault(l.status), err)
}
