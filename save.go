package nn

import (
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/weightfile"
)

// Save writes the parameters and attachments to a safetensors file, with PyTorch's names and
// layouts. Attachments and other metadata of a file that the model loaded are written again.
// It replaces the file in one step: a crash leaves the old one or the new one.
func (m *Model) Save(path string) (err error) {
	defer fail.Guard("save "+path, &err)
	arrays, metadata := m.core().Export()
	return weightfile.Write(path, arrays, metadata)
}
