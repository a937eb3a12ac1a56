package main

import (
	"runtime/debug"
	"slices"
	"time"
)

const (
	warmUpCalls = 3
	minSamples  = 5
	// sampleSeconds is the least that a batch of calls should take, so that the clock
	// and the one sync at its end cost nothing.
	sampleSeconds = 0.005
)

// time returns the median seconds of a call, after a warm-up.
func (w *workload) time(budget time.Duration) (float64, error) {
	call, err := kinds[w.Kind](w)
	if err != nil {
		return 0, err
	}
	debug.FreeOSMemory() // or Go would return earlier workloads' memory during the timing
	if _, err := w.sample(call, warmUpCalls); err != nil {
		return 0, err
	}
	one, err := w.sample(call, 1)
	if err != nil {
		return 0, err
	}
	calls := max(1, int(sampleSeconds/max(one, 1e-7)))
	var samples []float64
	for spent := 0.0; len(samples) < minSamples || spent < budget.Seconds(); {
		seconds, err := w.sample(call, calls)
		if err != nil {
			return 0, err
		}
		samples, spent = append(samples, seconds), spent+seconds*float64(calls)
	}
	slices.Sort(samples)
	return (samples[(len(samples)-1)/2] + samples[len(samples)/2]) / 2, nil
}

// sample returns the mean seconds of a batch of calls. It is the same on every rank, so that all stop together.
func (w *workload) sample(call step, calls int) (float64, error) {
	start := time.Now()
	for range calls {
		if err := call(); err != nil {
			return 0, err
		}
	}
	if err := w.device.Sync(); err != nil {
		return 0, err
	}
	seconds, err := w.group.Sum(time.Since(start).Seconds())
	if err != nil {
		return 0, err
	}
	return seconds[0] / float64(calls*w.group.Size()), nil
}
