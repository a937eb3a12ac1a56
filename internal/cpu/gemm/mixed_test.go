package gemm

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/nn/nn/internal/cpu/isa"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/kernel"
)

// blur moves the integers of a matrix by less than rounding to bfloat16 takes back.
func blur(r *rand.Rand, m Matrix[float32]) {
	for i := range m.Data {
		m.Data[i] *= 1 + (r.Float32()-0.5)/512
	}
}

// pairedHalves returns b as the Pairs of bfloat16 weights.
func pairedHalves(b Matrix[float32], k, n int) Matrix[float32] {
	halves := make([]dtype.BFloat16, 1+k*n)
	for i := range k * n {
		halves[1+i] = dtype.ToBFloat16(b.Data[b.offset(i%k, i/k)])
	}
	weights := kernel.HostBuffer(halves)
	weights.Memo = new(kernel.Memo)
	return PackOnce[float32](weights, Part{K: k, N: n, First: 1, Stride: k, Layout: Transposed}, false)
}

// pairedSizes yields sizes that reach each shape of tile, and then several blocks, some of them on several cores.
func pairedSizes(r *rand.Rand, columns, terms int) (sizes [][3]int) {
	for rows := 1; rows <= stripRows; rows++ {
		for n := range (2*widePanels + 1) * PanelWidth[float32]() {
			sizes = append(sizes, [3]int{rows, columns + n, terms + r.IntN(36)})
		}
	}
	sizes = append(sizes, [3]int{1, 70, 4201}, [3]int{101, 65, 77}, [3]int{25, 40, 1051})
	if !testing.Short() {
		sizes = append(sizes, [3]int{7, 900, 515}, [3]int{200, 33, 600}, [3]int{14, 32, 9001}, [3]int{97, 400, 130})
	}
	return sizes
}

func runSomehow(r *rand.Rand, p Product[float32]) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	if p.M*p.N*p.K > 1<<17 {
		runtime.GOMAXPROCS([]int{2, 3, 8}[r.IntN(3)])
	}
	p.Run()
}

func TestEveryTileWidensPairs(t *testing.T) {
	for path := range isa.Paths {
		t.Run(path, func(t *testing.T) {
			r := rand.New(rand.NewPCG(1, 2))
			for _, size := range pairedSizes(r, 1, 1) {
				p := randomProduct[float32](r, size[0], size[1], size[2])
				for i := range p.A.Data {
					p.A.Data[i] *= 257 // which bfloat16 cannot hold
				}
				want := reference(p)
				p.B = pairedHalves(p.B, p.K, p.N)
				runSomehow(r, p)
				wantResult(t, p, want)
			}
		})
	}
}

func TestThinProductsWidenPairs(t *testing.T) {
	for range isa.Paths {
		r := rand.New(rand.NewPCG(1, 2))
		for _, size := range [][3]int{{4, 70, 1102}, {5, 256, 514}, {8, 531, 130}, {13, 15, 4400}} {
			p := randomProduct[float32](r, size[0], size[1], size[2])
			p.A = randomMatrix[float32](r, p.M, p.K, RowMajor)
			want := reference(p)
			if p.B, p.Cold = pairedHalves(p.B, p.K, p.N), true; p.isThin() != isa.Vector {
				t.Fatalf("%v does not suit this test", size)
			}
			p.RunSerial()
			wantResult(t, p, want)
		}
	}
}

func TestEveryTileMixes(t *testing.T) {
	for path := range isa.MixedPaths {
		t.Run(path, func(t *testing.T) {
			r := rand.New(rand.NewPCG(1, 2))
			for _, size := range pairedSizes(r, fewestMixedColumns, fewestMixedTerms) {
				p := randomProduct[float32](r, size[0], size[1], size[2])
				want := reference(p)
				blur(r, p.A)
				blur(r, p.B)
				p.B, p.MayRound = Pair(make([]float32, PairedLen(p.K, p.N)), p.B, p.K, p.N), true
				runSomehow(r, p)
				wantResult(t, p, want)
			}
		})
	}
}

func TestMixedProductsMatchReference(t *testing.T) {
	for path := range isa.MixedPaths {
		t.Run(path, func(t *testing.T) {
			r := rand.New(rand.NewPCG(1, 2))
			sizes := [][3]int{{24, 32, 171}, {97, 47, 33}, {30, 41, 531}, {200, 70, 64}}
			if !testing.Short() {
				sizes = append(sizes, [3]int{40, 900, 515}, [3]int{25, 33, 5001})
			}
			for _, size := range sizes {
				for layouts := range 6 {
					p := randomProduct[float32](r, size[0], size[1], size[2])
					p.A, p.B = randomMatrix[float32](r, p.M, p.K, Layout(layouts%2)), randomMatrix[float32](r, p.K, p.N, Layout(layouts/2))
					want := reference(p)
					blur(r, p.A)
					blur(r, p.B)
					p.MayRound = true
					runSomehow(r, p)
					wantResult(t, p, want)
				}
			}
		})
	}
}

func TestProductsThatWouldNotGainStayFloat32(t *testing.T) {
	for range isa.MixedPaths {
		r := rand.New(rand.NewPCG(1, 2))
		for _, size := range [][3]int{{4, 300, 300}, {300, 10, 300}, {200, 200, 9}, {32, 32, 32}} {
			p := randomProduct[float32](r, size[0], size[1], size[2])
			blur(r, p.A)
			plain := p
			plain.C, p.MayRound = slices.Clone(p.C), true
			plain.Run()
			p.Run()
			wantResult(t, p, plain.C)
		}
	}
}

func TestPairingRoundsLikeTheReference(t *testing.T) {
	const k, n = 38, 21
	bits := []uint32{0, 0x3f808000, 0x3f818000, 0x3f808001, 0x3f817fff, 0x7f7fffff, 0x7f7f7fff, 0x7f800000, 0x7f800001,
		0x7fffffff, 0x00800000, 0x007fffff, 0x00010000}
	values, r := make([]float32, k*n), rand.New(rand.NewPCG(1, 2))
	for i := range values {
		if values[i] = math.Float32frombits(r.Uint32()); i%3 == 0 {
			values[i] = math.Float32frombits(bits[i%len(bits)] | uint32(i%2)<<31)
		}
	}
	for path := range isa.MixedPaths {
		for _, b := range []Matrix[float32]{Rows(values, n), Columns(values, k)} {
			paired := Pair(make([]float32, PairedLen(k, n)), b, k, n)
			for i := range k * n {
				x := b.Data[b.offset(i/n, i%n)]
				want := dtype.ToBFloat16(x)
				if math.Abs(float64(x)) < 0x1p-126 {
					want &= 0x8000
				}
				if got := dtype.BFloat16(wordsOf(paired.Data)[paired.offset(i/n, i%n)] >> (i / n % 2 * 16)); got != want {
					t.Fatalf("%s, layout %d: %#x became %#x, want %#x", path, b.Layout, math.Float32bits(x), uint16(got), uint16(want))
				}
			}
		}
	}
}

func TestMixedProductDoesNotAllocate(t *testing.T) {
	for range isa.MixedPaths {
		p := dense[float32](60, 200, 100, Transposed, Transposed)
		p.MayRound = true
		if n := testing.AllocsPerRun(5, p.RunSerial); n != 0 {
			t.Errorf("%v allocations", n)
		}
	}
}

func TestADisassemblerAgreesWithTheEncodedInstructions(t *testing.T) {
	if _, err := exec.LookPath("objdump"); err != nil || runtime.GOOS+runtime.GOARCH != "linuxamd64" {
		t.Skip("it needs GNU objdump for x86-64")
	}
	var source []byte
	for _, name := range []string{"mixed_wide_amd64.s", "../lines/pairs_wide_amd64.s"} {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		source = append(source, text...)
	}
	var code []byte
	var want []string
	for _, line := range regexp.MustCompile(`LONG .*`).FindAllString(string(source), -1) {
		var long, word, a, b, c uint32
		var name string
		if _, err := fmt.Sscanf(line, "LONG $%v; WORD $%v // %s Z%d, Z%d, Z%d", &long, &word, &name, &a, &b, &c); err != nil {
			t.Fatal(line, err)
		}
		code = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint32(code, long), uint16(word))
		want = append(want, fmt.Sprintf("%s %%zmm%d,%%zmm%d,%%zmm%d", strings.ToLower(name), a, b, c))
	}
	file := filepath.Join(t.TempDir(), "code")
	if err := os.WriteFile(file, code, 0o600); err != nil {
		t.Fatal(err)
	}
	listing, err := exec.CommandContext(t.Context(), "objdump", "-D", "-b", "binary", "-m", "i386:x86-64", file).Output()
	if err != nil {
		t.Fatal(err)
	}
	if got := regexp.MustCompile(`\w+ %zmm\S+`).FindAllString(string(listing), -1); len(want) == 0 || !slices.Equal(got, want) {
		t.Errorf("objdump read %d instructions, which differ from the %d that were meant", len(got), len(want))
	}
}
