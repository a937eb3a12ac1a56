package kernel

import (
	"crypto/rand"
	"errors"
	"flag"
)

// host is what nn's internal/notebook asks of the kernel. The kernel links no part of nn, which may then change
// without a new build, so the two meet in the standard library's table of flags.
type host struct{ kernel *Kernel }

func (k *Kernel) offerHost() { flag.Var(host{k}, "nn.notebook", "the kernel, for package nn to find") }

func (host) String() string   { return "" }
func (host) Set(string) error { return errors.New("it cannot be set") }

func (h host) Cell() int { return h.kernel.caller().number }

func (h host) OnStop(stop func(cause error)) (release func()) {
	return h.kernel.fits.add(&fit{h.kernel.caller(), stop})
}

func (h host) NewOutput() (show func(byMIMEType map[string]any)) {
	h.kernel.flush()
	parent, id, kind := h.kernel.caller().request, object{"display_id": rand.Text()}, "display_data"
	return func(data map[string]any) {
		h.kernel.publish(parent, kind, Output{Data: data, Transient: id}.content())
		kind = "update_display_data"
	}
}
