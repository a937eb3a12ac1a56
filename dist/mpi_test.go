//go:build mpi

package dist

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nn/nn/dist/internal/mpi"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/train"
)

var (
	launcher = flag.String("launcher", "", "the mpirun command for the tests that start jobs; scripts/test-mpi gives it")
	folder   = flag.String("job.folder", "", "where TestJob keeps its checkpoint and result")
	fault    = flag.String("job.fault", "", "what goes wrong in TestJob: kill, leave or panic")
	victim   = flag.Int("job.victim", 0, "on which rank")
)

func TestMain(m *testing.M) {
	flag.IntVar(&mpi.MaxBytes, "maxbytes", mpi.MaxBytes, "the most for one call of MPI")
	if flag.Parse(); os.Getenv("OMPI_COMM_WORLD_SIZE") != "" {
		launched = optest.Must(Open())
	}
	code := m.Run()
	if err := launched.Close(); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func TestAnOpenedProcess(t *testing.T) {
	if launched == nil {
		t.Skip("it runs under mpirun")
	}
	if got, want := runtime.GOMAXPROCS(0), max(1, runtime.NumCPU()/launched.Size()); got > want || launched.LocalRank() != launched.Rank() {
		t.Errorf("it has %d threads, want at most %d, and local rank %d", got, want, launched.LocalRank())
	}
	_, err := Open()
	optest.WantError(t, err, "only one group")
	var missing *place
	optest.WantError(t, fail.Try(func() { missing.threads++ }), "panic", "nil pointer")
}

// TestJob is the program of the tests that start jobs.
func TestJob(t *testing.T) {
	if *folder == "" {
		t.Skip("other tests start it")
	}
	g, steps := launched, 0
	results, err := fitAll(t.Context(), t, g, train.Checkpoint(filepath.Join(*folder, "checkpoint"), 2), train.AfterStep(func(step int, _ float64) error {
		if steps++; step != 8 || g.Rank() != *victim {
			return nil
		}
		switch *fault {
		case "kill":
			return syscall.Kill(os.Getpid(), syscall.SIGKILL)
		case "leave":
			os.Exit(3)
		case "panic":
			panic("the disk is on fire")
		}
		return nil
	}))
	if optest.NoError(t, err); g.Rank() == 0 {
		optest.NoError(t, os.WriteFile(filepath.Join(*folder, "result"), fmt.Appendf(nil, "%d steps: %v", steps, results), 0o600))
	}
}

func launch(t *testing.T, size int, arguments ...string) (output string, _ error) {
	if *launcher == "" {
		t.Skip("scripts/test-mpi runs it")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	line := slices.Concat(strings.Fields(*launcher), []string{"-n", fmt.Sprint(size), os.Args[0], "-test.run=^TestJob$"}, arguments)
	command := exec.CommandContext(ctx, line[0], line[1:]...)
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	text, err := command.CombinedOutput()
	if ctx.Err() != nil {
		t.Fatalf("the job hangs:\n%s", text)
	}
	return string(text), err
}

func TestLaunchedJobsEndOnAFaultAndResume(t *testing.T) {
	finish := func(t *testing.T, size int, folder string) (steps, results string) {
		if output, err := launch(t, size, "-job.folder", folder); err != nil {
			t.Fatalf("%v:\n%s", err, output)
		}
		steps, results, _ = strings.Cut(string(optest.Must(os.ReadFile(filepath.Join(folder, "result")))), ": ")
		return steps, results
	}
	want := map[int]string{}
	for _, c := range []struct {
		size, victim int
		fault        string
		says         []string
	}{
		{2, 0, "kill", []string{"rank 0", "signal 9"}},
		{3, 2, "kill", []string{"rank 2", "signal 9"}},
		{2, 1, "leave", []string{"Exit code:    3"}},
		{3, 1, "panic", []string{"the disk is on fire", "rank 1 is closing the group"}},
	} {
		t.Run(fmt.Sprintf("%s on rank %d of %d", c.fault, c.victim, c.size), func(t *testing.T) {
			if want[c.size] == "" {
				_, want[c.size] = finish(t, c.size, t.TempDir())
			}
			folder := t.TempDir()
			output, err := launch(t, c.size, "-job.folder", folder, "-job.fault", c.fault, "-job.victim", fmt.Sprint(c.victim))
			if _, failed := errors.AsType[*exec.ExitError](err); !failed || slices.ContainsFunc(c.says, func(s string) bool { return !strings.Contains(output, s) }) {
				t.Fatalf("the job ended with %v, and should have failed saying %q:\n%s", err, c.says, output)
			}
			// Of 15 steps, the last checkpoint followed the seventh.
			if steps, got := finish(t, c.size, folder); steps != "8 steps" || got != want[c.size] {
				t.Fatalf("resuming took %s to reach\n%s\nwant 8 steps and\n%s", steps, got, want[c.size])
			}
		})
	}
}
