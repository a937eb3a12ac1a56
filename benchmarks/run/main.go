// Run times the workloads of a JSON file through the public API, and prints
// {"name": ..., "seconds": MEDIAN} on a line for each.
//
//	run [-only a,b] [-device cpu|cuda] [-seconds 1] [-cpuprofile FILE] [-mpi] WORKLOADS.json
//
// A workload has a name, a kind, the sizes that its kind takes, a dtype (float32 by default) and a mode:
//
//	train   a trainer's step: forward, cross-entropy, backward, Adam, and the loss read back
//	infer   a forward pass, or a call of the op
//	grad    a forward pass, then the gradients of input, weight and bias
//
// The kind layer trains on squared error, and has three more:
//
//	values  a call of its function of values
//	graph   a step in a plain Gorgonia graph, with the stock Adam
//	first   making the model and the trainer, and their first step
//
// With "mixed": true, a model has the option nn.Mixed.
//
// The kind onnx runs the folder $NN_MODELS/NAME. Its mode load reads the file, and makes and freezes the model.
//
// -device cuda needs the build tag gpu, which scripts/with-cuda sets. Inputs are uploaded beforehand.
// -mpi needs the tag mpi and mpirun. Each rank then trains on a batch of the workload's size.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime/pprof"
	"time"

	"github.com/nn/nn/device"
	"github.com/nn/nn/dist"
)

// devices opens each device that is built in.
var devices = map[string]func(*dist.Group) (*device.Device, error){
	"cpu": func(*dist.Group) (*device.Device, error) { return device.CPU(), nil },
}

type config struct {
	path, only, device, profile string
	seconds                     float64
	mpi                         bool
}

func main() {
	var c config
	flag.StringVar(&c.only, "only", "", "comma-separated workload `names`; all by default")
	flag.StringVar(&c.device, "device", "cpu", "cpu, cuda, cuda-unordered or cuda-tf32")
	flag.Float64Var(&c.seconds, "seconds", 1, "how long to time each workload")
	flag.StringVar(&c.profile, "cpuprofile", "", "write a CPU profile to `file`")
	flag.BoolVar(&c.mpi, "mpi", false, "train across the ranks of mpirun")
	if flag.Parse(); flag.NArg() != 1 {
		fmt.Fprintf(os.Stderr, "usage: %s [flags] WORKLOADS.json\n", os.Args[0])
		flag.PrintDefaults()
		os.Exit(2)
	}
	c.path = flag.Arg(0)
	if err := c.run(os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (c config) run(out io.Writer) (err error) {
	workloads, err := load(c.path, c.only)
	if err != nil {
		return err
	}
	var group *dist.Group
	if c.mpi {
		if group, err = dist.Open(); err != nil {
			return err
		}
	}
	defer func() { err = errors.Join(err, group.Close()) }()
	if group.Rank() > 0 {
		out = io.Discard
	}
	open := devices[c.device]
	if open == nil {
		return fmt.Errorf("device %q is not built in; want cpu, or cuda with the build tag gpu", c.device)
	}
	d, err := open(group)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	if c.profile != "" {
		file, err := os.Create(c.profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	dir, err := os.MkdirTemp("", "workloads")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	for _, w := range workloads {
		w.device, w.group, w.dir = d, group, dir
		seconds, err := w.time(time.Duration(c.seconds * float64(time.Second)))
		if err != nil {
			return fmt.Errorf("workload %q: %w", w.Name, err)
		}
		if err := json.NewEncoder(out).Encode(map[string]any{"name": w.Name, "seconds": seconds}); err != nil {
			return err
		}
	}
	return nil
}
