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
}
