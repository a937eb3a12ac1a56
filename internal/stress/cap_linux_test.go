//go:build !race

package stress

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"gorgonia.org/tensor"

	"github.com/nn/nn"
	"github.com/nn/nn/attention"
	"github.com/nn/nn/conv"
	"github.com/nn/nn/data"
	"github.com/nn/nn/device"
	"github.com/nn/nn/internal/testkit/optest"
	"github.com/nn/nn/layers"
	"github.com/nn/nn/onehot"
	"github.com/nn/nn/rnn"
)

const (
	memoryCap = 512 << 20
	gib       = 1 << 30
	cappedKey = "NN_TEST_CAPPED"
)

// capped runs the test again in a process that the system allows only memoryCap, and reports
// whether this is that process.
func capped(t *testing.T) bool {
	if os.Getenv(cappedKey) != "" {
		optest.NoError(t, syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: memoryCap, Max: memoryCap}))
		if _, err := syscall.Mmap(-1, 0, memoryCap, syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE); err == nil {
			t.Skip("this system does not enforce the cap")
		}
		return true
	}
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), cappedKey+"=1", "GOMAXPROCS=2") // each thread's stack counts
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%.4000s", err, out)
	} else if !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Skipf("%s", out)
	}
	return false
}

// refused checks the cause of an error, and that little was allocated on the way to it.
func refused(t *testing.T, cause string, try func() error) {
	t.Helper()
	before := allocated()
	err := try()
	if used := allocated() - before; err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "panic") || used > 8<<20 {
		t.Errorf("got %v after allocating %d bytes; want an error about %q", err, used, cause)
	}
}

func TestBadFilesUnderAMemoryCap(t *testing.T) {
	if !capped(t) {
		return
	}
	weight := func(shape string, bytes int64) []byte {
		return safetensorsHeader(fmt.Sprintf(`{"weight":{"dtype":"F32","shape":%s,"data_offsets":[0,%d]}}`, shape, bytes))
	}
	const twice = `{"a":{"dtype":"U8","shape":[8],"data_offsets":[0,8]},"b":{"dtype":"U8","shape":[8],"data_offsets":[0,8]}}`
	for _, c := range []struct {
		load  func(string) error
		start []byte
		zeros int64 // that follow, as a hole in the file
		cause string
	}{
		{loadCSV, []byte("a,b\n1,2\n"), 2 * gib, "past the limit"},
		{loadCSV, []byte("PK"), gib / 2, "cannot allocate"},
		{loadIDX, idxHeader(gib), gib - 1, "but only"},
		{loadIDX, idxHeader(2), gib, "more follow"},
		{loadIDX, idxHeader(gib), gib, "cannot allocate"},
		{loadIDX, idxHeader(math.MaxUint32, math.MaxUint32, 2), 0, "past the limit"},
		{loadIDX, gzipped(idxHeader(gib / 8)), 0, "but only 0"},
		{loadIDX, gzipped(idxHeader(gib)), 0, "cannot allocate"},
		{loadNPY, npyHeader("(1073741824,)"), 3 * gib, "but only"},
		{loadNPY, npyHeader("(1073741824,)"), 4 * gib, "cannot allocate"},
		{loadNPY, npyHeader("(4294967296, 4294967296)"), 0, "the limit"},
		{loadNPZ, npz(npyHeader("(25000000,)"), 1e8+200), 0, "EOF"},
		{loadNPZ, npz(npyHeader("(2,)"), 1<<40), 0, "the limit"},
		{loadNPZ, []byte("PK"), 2 * gib, "not a valid zip"},
		{loadImage, pngClaiming(11000, 11000), 0, "cut short"},
		{loadImage, jpegClaiming(11000, 11000), 0, "cut short"},
		{loadImage, pngClaiming(11000, 11000), gib, "cannot allocate"},
		{loadImage, pngClaiming(1, 1<<27), gib, "65536 a side"},
		{loadImage, jpegClaiming(65535, 65535), gib, "at most"},
		{loadImage, nil, gib, "not a PNG, JPEG"},
		{loadWeights, weight("[32768,32768]", 4*gib), 4 * gib, "misshapen"},
		{loadWeights, weight("[32768,32768]", 4*gib), 3 * gib, "cut short"},
		{loadWeights, weight("[4294967296,4294967296]", 0), 0, "corrupt"},
		{loadWeights, safetensorsHeader(twice), 8, "overlap"},
		{loadWeights, append(binary.LittleEndian.AppendUint64(nil, gib), '{'), 2 * gib, "not a safetensors"},
		{resume, weight("[32768,32768]", 4*gib), 4 * gib, "only weights"},
	} {
		path := write(t, tempPath(t), c.start)
		optest.NoError(t, os.Truncate(path, int64(len(c.start))+c.zeros))
		refused(t, c.cause, func() error { return c.load(path) })
	}
}

// Under ulimit -v, Go has reserved much of the limit before a file is opened.
func TestFilesLargerThanTheAddressSpaceLeft(t *testing.T) {
	if !capped(t) {
		return
	}
	const left, size = 200 << 20, 300 << 20
	var pages uint64
	optest.Must(fmt.Sscan(string(optest.Must(os.ReadFile("/proc/self/statm"))), &pages))
	limit := pages*uint64(os.Getpagesize()) + left
	optest.NoError(t, syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: limit, Max: limit}))
	path := write(t, tempPath(t), []byte("a,b\n1,2\n"))
	optest.NoError(t, loadCSV(path))
	optest.NoError(t, os.Truncate(path, size))
	refused(t, "cannot allocate", func() error { return loadCSV(path) })
	refused(t, "cannot allocate", func() error { return loadIDX(write(t, path, gzipped(idxHeader(size)))) })
	refused(t, "cannot allocate", func() error { return loadNPZ(write(t, path, npz(npyHeader(fmt.Sprintf("(%d,)", size/4)), size))) })
}

func TestHugeShapesUnderAMemoryCap(t *testing.T) {
	if !capped(t) {
		return
	}
	image, sequence := inputs[2], inputs[1]
	// The first size passes only the cap, the next the limit on elements, and the squares of the rest overflow.
	for _, n := range []int{1 << 15, 1 << 19, 1 << 32, 1 << 62, math.MaxInt} {
		for _, try := range []func() error{
			func() error { return errorOf(device.CPU().Zeros(tensor.Float32, n, n)) },
			func() error { return errorOf(device.FromSlice([]float32{}, n, n)) },
			func() error { return errorOf(data.LoadImages(data.ImageFormat{Height: n, Width: n}, "absent")) },
			func() error { return predict(layers.NewDense(n, n), image) },
			func() error { return predict(layers.NewEmbedding(n, n), image) },
			func() error { return predict(layers.NewLayerNormOver([]int{n, n}), image) },
			func() error { return predict(layers.Reshape(n, n, -1), image) },
			func() error { return predict(conv.New2D(2, 2, n), image) },
			func() error { return predict(conv.New2D(2, 2, 1, conv.Padding(n)), image) },
			func() error { return predict(conv.New2D(2, 2, 1, conv.Padding(n), conv.PadWith(conv.Circular)), image) },
			func() error { return predict(conv.New2D(2, 2, 2, conv.Dilation(n)), image) },
			func() error { return predict(conv.NewTranspose2D(2, 2, 1, conv.Stride(n)), image) },
			func() error { return predict(conv.MaxPool2D(1, conv.Padding(n)), image) },
			func() error { return predict(conv.AdaptiveAvgPool(n), image) },
			func() error { return predict(conv.Upsample(conv.Linear, n), image) },
			func() error { return predict(nn.Chain(conv.Resize(conv.Nearest, n), conv.GlobalMaxPool()), image) },
			func() error { return predict(rnn.NewLSTM(n, n), sequence) },
			func() error { return predict(attention.NewBlock(n, 1, n), sequence) },
			func() error {
				x, err := onehot.FromIndices(make([]int, 1<<15), n)
				if err != nil {
					return err
				}
				return errorOf(x.Dense(tensor.Float32))
			},
		} {
			refused(t, "", try)
		}
	}
	refused(t, "cannot allocate", func() error { return predict(layers.NewDense(1<<14, 1<<14), image) })
	refused(t, "at most 1024", func() error { return predict(rnn.NewGRU(2, 2, rnn.Layers(math.MaxInt)), sequence) })
}
