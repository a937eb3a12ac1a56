package data

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
)

// Outline tells loaders apart. A checkpoint stores it, so that a fit resumes only on its own data.
type Outline struct {
	Samples   int   // in an epoch
	BatchSize int   // of a full batch
	DropLast  bool  // whether a short last batch is left out
	Shuffle   bool  // whether each epoch has a new order
	Seed      int64 // of that order, and of other random numbers
	// Checksum covers the arrays in this package's datasets, the samples of subsets, the lengths of [Bucket] and
	// the weights of [Weighted]. It cannot see into image files, transforms or a dataset of your own.
	Checksum uint32
}

// Outline describes the loader. It reads all of the dataset's arrays.
func (l *Loader) Outline() (_ Outline, err error) {
	defer fail.Guard("loader", &err)
	fail.UnlessMade(l.Len() > 0, "data.NewLoader or data.FromDataset")
	sum := crc32.NewIEEE()
	writeContent(sum, l.dataset)
	writeInts(sum, l.lengths)
	fail.Check(binary.Write(sum, binary.LittleEndian, l.weights))
	return Outline{l.samples, l.size, l.dropLast, l.shuffle, l.seed, sum.Sum32()}, nil
}

// String describes the loader in a phrase.
func (o Outline) String() string {
	text := fmt.Sprintf("%d samples with checksum %08x in batches of %d", o.Samples, o.Checksum, o.BatchSize)
	if o.DropLast {
		text += ", dropping the last"
	}
	if o.Shuffle {
		text += fmt.Sprint(", shuffled with seed ", o.Seed)
	} else if o.Seed != 0 {
		text += fmt.Sprint(", with seed ", o.Seed)
	}
	return text
}

// writeContent writes what a dataset is made from. Checkpoints hold checksums of these bytes, so they must not change.
func writeContent(w io.Writer, content any) {
	switch c := content.(type) {
	case *source:
		for _, part := range c.content {
			writeContent(w, part)
		}
	case *subset:
		writeContent(w, c.base)
		writeInts(w, c.samples)
	case []Dataset:
		for _, part := range c {
			writeContent(w, part)
		}
	case []int:
		writeInts(w, c)
	case array.Array:
		if writeInts(w, c.FullShape()); dtype.IsPlain(c.Dtype) {
			fail.Must(w.Write(fail.Must(c.On(array.Host)).Buffer.Bytes()))
		}
	}
}

func writeInts(w io.Writer, values []int) {
	var encoded []byte
	for _, v := range values {
		encoded = binary.AppendVarint(encoded, int64(v))
	}
	fail.Must(w.Write(encoded))
}
