package main

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/nn/nn/internal/testkit/optest"
)

const victimVariable = "FASHION_VICTIM"

func augmented(dir, name string) config {
	return config{dir: dir, device: "cpu", epochs: 3, batch: 4, seed: 1, augment: true, every: 2,
		checkpoint: filepath.Join(dir, name+".checkpoint"), save: filepath.Join(dir, name)}
}

// stalling reports the end of an epoch and then waits to be killed, before the epoch's checkpoint.
type stalling struct{}

func (stalling) Write(line []byte) (int, error) {
	optest.Must(os.Stdout.Write(line))
	return os.Stdin.Read(make([]byte, 1))
}

func TestAKilledAugmentedRunResumesToTheSameBits(t *testing.T) {
	if dir := os.Getenv(victimVariable); dir != "" {
		t.Fatal("the run was not killed: ", augmented(dir, "killed").run(t.Context(), stalling{}))
	}
	dir := stripes(t, 18) // five batches, so the last checkpoint is from within an epoch
	for range 2 {
		victim := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
		victim.Env = append(os.Environ(), victimVariable+"="+dir)
		optest.Must(victim.StdinPipe())
		out := bufio.NewReader(optest.Must(victim.StdoutPipe()))
		optest.NoError(t, victim.Start())
		optest.Must(out.ReadString('\n'))
		optest.NoError(t, victim.Process.Kill())
		if victim.Wait() == nil {
			t.Fatal("the run ended by itself")
		}
	}
	optest.Must(os.Stat(augmented(dir, "killed").checkpoint))
	weights := func(c config) []byte {
		optest.NoError(t, c.run(t.Context(), io.Discard))
		return optest.Must(os.ReadFile(c.save))
	}
	plain := augmented(dir, "plain")
	plain.augment = false
	whole := weights(augmented(dir, "whole"))
	if !bytes.Equal(weights(augmented(dir, "killed")), whole) {
		t.Error("the resumed run ends on other weights")
	}
	if bytes.Equal(weights(plain), whole) {
		t.Error("augmenting changes nothing")
	}
}
