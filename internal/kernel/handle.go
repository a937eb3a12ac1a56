package kernel

// Handle gives the public device type, which embeds it, a Backend that only this module can reach.
type Handle struct{ backend *Backend }

func (h *Handle) handled() *Handle { return h }

type handler interface{ handled() *Handle }

// Attach makes d the public face of b.
func Attach[D handler](d D, b *Backend) D {
	d.handled().backend, b.Device = b, d
	return d
}

// Of returns the backend of a device, or nil if it has none.
func Of(d handler) *Backend { return d.handled().backend }

// Managed is the Memory of a device that is opened and closed.
type Managed interface {
	Memory
	Counts() Counts
	Close() error
}

// Counts is what a device has done since it was opened.
type Counts struct {
	Launches                       int64 // kernels and graph replays
	Uploads, Downloads             int64 // copies from and to the host
	UploadedBytes, DownloadedBytes int64
	BytesInUse, BytesReserved      int64 // held by arrays; taken from the driver
}
