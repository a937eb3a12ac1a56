package kernel

// Pinner is the Memory of a device that can copy to and from some host memory while the host goes on.
type Pinner interface {
	// Pin returns such memory. It lasts until the device is closed.
	Pin(bytes int) (Pinned, error)
}

// Pinned is host memory whose copies are queued in order with a device's kernels.
type Pinned interface {
	Bytes() []byte
	// Queue queues a copy between the device and a part of this memory, in either direction.
	Queue(dst, src Buffer) error
	// Wait returns once the copies have been made, whatever else has been queued since.
	Wait() error
}
