package train

import (
	"fmt"
	"slices"
)

// check refuses a position that no fit with these metrics can have saved.
func (p *position) check(metrics []Metric) (err error) {
	defer func() {
		if recover() != nil { // only a metric knows how many totals it needs
			err = fmt.Errorf("it is corrupt: its totals do not suit the metrics %q", p.Metrics)
		}
	}()
	if min(p.Steps, p.Updates, p.Epoch) < 0 {
		return fmt.Errorf("it is corrupt: it is at step %d, update %d and epoch %d", p.Steps, p.Updates, p.Epoch)
	}
	if p.Damping < 0 || p.Damping > 1 {
		return fmt.Errorf("it is corrupt: it scales the schedule by %v", p.Damping)
	}
	started := slices.Clone(p.Finished)
	if p.Batch > 0 || len(p.Current.Train.totals) > 0 {
		started = append(started, p.Current)
	}
	for _, t := range started {
		t.epoch(0, metrics)
	}
	return nil
}
