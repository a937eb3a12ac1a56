//go:build gpu

package cuda

import (
	"runtime"

	"gorgonia.org/cu"

	"github.com/nn/nn/internal/kernel"
)

// pinnedMemory is a kernel.Pinned.
type pinnedMemory struct {
	gpu    *gpu
	memory []byte
	copied cu.Event // follows the last copy
}

// Pin implements kernel.Pinner.
func (g *gpu) Pin(bytes int) (kernel.Pinned, error) {
	p := &pinnedMemory{gpu: g}
	return p, g.do(func() (err error) {
		if p.memory, err = g.pinned(bytes); err == nil {
			p.copied, err = g.newEvent()
		}
		return err
	})
}

func (p *pinnedMemory) Bytes() []byte { return p.memory }

func (p *pinnedMemory) Queue(dst, src kernel.Buffer) error {
	g, onDevice, bytes := p.gpu, dst, int64(src.Size())
	if src.Block != nil {
		onDevice = src
	}
	defer runtime.KeepAlive(onDevice.Block)
	return g.do(func() error {
		address, err := g.address(onDevice)
		if err != nil {
			return err
		}
		if src.Block != nil {
			g.counts.Downloads++
			g.counts.DownloadedBytes += bytes
			err = cu.MemcpyDtoHAsync(dst.Host, cu.DevicePtr(address), bytes, g.main.stream)
		} else {
			g.counts.Uploads++
			g.counts.UploadedBytes += bytes
			err = cu.MemcpyHtoDAsync(cu.DevicePtr(address), src.Host, bytes, g.main.stream)
		}
		if err == nil {
			err = p.copied.Record(g.main.stream)
		}
		return g.failed("a copy by way of pinned memory", err)
	})
}

func (p *pinnedMemory) Wait() error {
	return p.gpu.do(func() error { return p.gpu.failed("queued work", p.copied.Synchronize()) })
}
