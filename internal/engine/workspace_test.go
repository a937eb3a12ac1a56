package engine

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/nn/nn/internal/array"
)

func TestIdleWorkspacesAreReleasedButTheLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p workspaces
		first, last := p.borrow(), p.borrow()
		p.giveBack(array.Host, first)
		p.giveBack(array.Host, last)
		time.Sleep(3 * sweepInterval)
		synctest.Wait()
		if len(p.idle) != 1 || p.idle[0] != last || p.sweeping {
			t.Fatalf("%d workspaces are left, and sweeping is %v; want only the last, and no timer", len(p.idle), p.sweeping)
		}
	})
}
