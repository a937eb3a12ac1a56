package kernel

// Replayer is the Memory of a device that can record a sequence of kernels and run it again as one.
type Replayer interface {
	NewLane() (Lane, error)
}

// Lane runs one job at a time, and hears only of its own errors, whatever other lanes run meanwhile.
// The garbage collector releases it.
type Lane interface {
	// Run queues a job, as a recording if it has seen the same one before. It waits until the head
	// has run, unless that has no report and can have no error.
	Run(Job) error
}

// Job is a sequence of kernels.
type Job struct {
	// Jobs with the same ID and the same Buffers must run the same kernels on the same memory.
	ID      uint64
	Buffers []Buffer

	// Head and then the optional Tail run the kernels, on a backend that does nothing else and must not
	// be kept. The tail's kernels must be ones that cannot fail unless the head's have.
	Head, Tail func(*Backend) error

	// Report is optional. It is copied to Host between the two.
	Report, Host Buffer
	// Gate is optional, for a job with a report and no tail.
	Gate *Gate
}

// Gate lets the host queue kernels behind a job before it has seen the report. The device runs them only if it
// has met no error, no element of the report is NaN or beyond ±MaxSound, and the last few add up to at most Limit.
type Gate struct {
	Limited int // how many
	Limit   float64
	// Queue passes the word to the kernels that take one. A lane may leave the gate shut without calling it.
	Queue func(word Buffer) error
	// Opened is set by the lane.
	Opened bool
}

// MaxSound is small enough that sums and products of a few such numbers are finite.
const MaxSound = 1e100
