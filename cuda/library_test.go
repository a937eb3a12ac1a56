//go:build gpu

package cuda

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/kernel"
)

var allFiles = []string{
	"libcublas.so.13", "libcublas.so.12", "libcublasLt.so.13", "libcublasLt.so.12",
	"libcudnn.so.9", "libcudnn_graph.so.9", "libcudnn_ops.so.9", "libcudnn_cnn.so.9", "libcudnn_heuristic.so.9",
	"libcudnn_engines_precompiled.so.9", "libcudnn_engines_runtime_compiled.so.9",
}

func filesBut(missing ...string) []string {
	return slices.DeleteFunc(slices.Clone(allFiles), func(file string) bool { return slices.Contains(missing, file) })
}

// withMocks runs the calling test again, on a stand-in GPU of 128 MiB with the mock library installed
// as some files. It reports true there.
func withMocks(t *testing.T, files []string, env ...string) bool {
	t.Helper()
	mock := os.Getenv("NN_MOCK_LIBRARY")
	if mock == "" {
		t.Skip("scripts/test-gpu-emulated runs it")
	}
	folder := t.TempDir()
	for _, file := range files {
		check(t, os.WriteFile(filepath.Join(folder, file), must(os.ReadFile(mock)), 0o600))
	}
	child, output, err := inChild(t, append(env, "NN_STAND_IN_MIB=128", "LD_LIBRARY_PATH="+folder+":"+filepath.Dir(mock))...)
	if !child && (err != nil || !strings.Contains(output, "--- PASS")) {
		t.Fatalf("the process ended with %v and printed\n%s", err, output)
	}
	return child
}

// timedConv is a convolution that is just large enough for a trial, and its result on the CPU.
func timedConv(g *gpu) (k kernel.Conv, want kernel.Buffer) {
	r, dt, shape := rand.New(rand.NewPCG(1, 2)), tensor.Float32, square(2, 32, 32, 16, 3, 1, 1)
	k = kernel.Conv{ConvGeometry: shape, X: random(r, dt, 2*32*256), W: random(r, dt, 32*32*9), Y: blank(dt, 2*32*256)}
	want = must(k.Y, kernel.Run(kernel.Of(device.CPU()), k))
	k.X, k.W, k.Y = uploaded(g, k.X), uploaded(g, k.W), must(g.Alloc(dt, want.Len))
	return k, want
}

// convolvesItself checks the result, which the mock does not compute.
func convolvesItself(t *testing.T, g *gpu, k kernel.Conv, want kernel.Buffer) {
	t.Helper()
	check(t, kernel.Run(g.main.backend, k))
	check(t, convComparison(tensor.Float32).differences(downloaded(g, k.Y), want))
}

func TestADeviceSaysWhichLibrariesItUses(t *testing.T) {
	const blas13, dnn = "cuBLAS is libcublas.so.13", "cuDNN is libcudnn.so.9"
	incomplete := func(file string) string { return "cuDNN is not used: libcudnn.so.9: it is incomplete: " + file }
	every := []Option{Unordered(), CuBLAS12()}
	for name, c := range map[string]struct {
		files     []string
		tooNew    string
		options   []Option
		blas, dnn string
	}{
		"all":            {allFiles, "none", every, blas13, dnn},
		"default":        {allFiles, "none", nil, blas13, "libcudnn.so.9: the device was opened without cuda.Unordered"},
		"own":            {allFiles, "none", []Option{OwnKernels()}, "with cuda.OwnKernels", "with cuda.OwnKernels"},
		"none":           {nil, "none", every, "; libcublas.so.12: cannot open", "libcudnn.so.9: cannot open"},
		"old_driver":     {allFiles, "cublas.so.13", every, "cuBLAS is libcublas.so.12", dnn},
		"untried":        {allFiles, "cublas.so.13", nil, "so.12: the device was opened without cuda.CuBLAS12", "not used"},
		"no_handles":     {allFiles, "libcu", every, "so.12: cublasCreate_v2 failed: not initialised", "cudnnCreate failed"},
		"other_cuBLASLt": {filesBut("libcublasLt.so.13"), "none", every, blas13, incomplete("libcublasLt.so.13")},
		"no_graph":       {filesBut("libcudnn_graph.so.9"), "none", every, blas13, incomplete("libcudnn_graph")},
		"no_engines":     {filesBut("libcudnn_engines_precompiled.so.9"), "none", every, blas13, incomplete("libcudnn_engines")},
	} {
		t.Run(name, func(t *testing.T) {
			if !withMocks(t, c.files, "NN_MOCK_TOO_NEW="+c.tooNew) {
				return
			}
			d := must(Open(0, c.options...))
			got := must(Libraries(d))
			if !strings.Contains(got[0].String(), c.blas) || !strings.Contains(got[1].String(), c.dnn) {
				t.Fatalf("got %q, want %q and %q", got, c.blas, c.dnn)
			}
			if g := kernel.Of(d).Memory.(*gpu); got[1].Unused != nil {
				k, want := timedConv(g)
				convolvesItself(t, g, k, want)
			}
			check(t, d.Close())
			_, err := Libraries(d)
			wantError(t, err, "cuda:0 is closed")
		})
	}
}

func TestProductsRoundOnlyWhenAsked(t *testing.T) {
	if !withMocks(t, allFiles, "NN_MOCK_NO_TF32=1") {
		return
	}
	rounds := func(options ...Option) bool {
		const depth = maxOwnDepth + 1
		g := ownGPU(t, options...)
		x, y := must(g.Alloc(tensor.Float32, depth)), must(g.Alloc(tensor.Float32, 1))
		err := kernel.Run(g.main.backend, kernel.MatMul{C: y, A: x, B: x, Batch: 1, M: 1, N: 1, K: depth})
		check(t, g.Close())
		return errors.As(err, new(*libraryError))
	}
	if rounds() || rounds(Unordered()) || rounds(TensorCores(), NoTF32()) || !rounds(TensorCores()) {
		t.Error("a plain product should take TF32 under TensorCores alone")
	}
}

func TestALibraryWithoutAFunctionIsNotUsed(t *testing.T) {
	g, spec := ownGPU(t), *cuBLAS
	spec.files = []string{"libc.so.6"}
	wantError(t, g.do(func() error { return g.library(&spec).unused }), "undefined symbol: cublas")
}

func TestACuDNNTrialLeavesTheStepItsMemory(t *testing.T) {
	const workspace = 16 << 20
	start := func(t *testing.T) (*gpu, kernel.Conv, kernel.Buffer) {
		g := ownGPU(t, Unordered())
		check(t, must(g.libraries())[1].Unused)
		k, want := timedConv(g)
		return g, k, want
	}
	chosen := func(g *gpu, k kernel.Conv) *cudnnWay { return g.resources[forwardOf(k).convProblem].(*cudnnWay) }
	asks := fmt.Sprint("NN_MOCK_WORKSPACE=", workspace)
	t.Run("loser", func(t *testing.T) {
		if withMocks(t, allFiles, asks, "NN_MOCK_REFUSES=1") {
			g, k, want := start(t)
			if convolvesItself(t, g, k, want); g.Counts().BytesReserved >= workspace {
				t.Fatalf("%d bytes stay reserved", g.Counts().BytesReserved)
			}
		}
	})
	for name, room := range map[string]int{"too_large": workspace / 2, "most_of_the_rest": workspace * 3 / 2} {
		t.Run(name, func(t *testing.T) {
			if withMocks(t, allFiles, asks) {
				g, k, want := start(t)
				defer occupy(t, g, room)()
				convolvesItself(t, g, k, want)
			}
		})
	}
	t.Run("taken_during_the_trial", func(t *testing.T) {
		if withMocks(t, allFiles) {
			g, _, _ := start(t)
			check(t, within(g, func(q *queue) {
				if took := q.trial(func() { q.scratch(tensor.Uint8, 1<<30) }); took != never {
					t.Errorf("a way that does not fit took %v", took)
				}
			}))
		}
	})
	t.Run("taken_after_the_trial", func(t *testing.T) {
		if withMocks(t, allFiles, asks) {
			g, k, want := start(t)
			if check(t, kernel.Run(g.main.backend, k)); chosen(g, k) == nil {
				t.Fatal("the mock, which does nothing, has lost")
			}
			g.Free(g.workspace)
			g.workspace = kernel.Buffer{}
			defer occupy(t, g, workspace/2)()
			convolvesItself(t, g, k, want)
		}
	})
}
