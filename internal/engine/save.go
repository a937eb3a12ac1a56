package engine

import (
	"github.com/nn/nn/internal/array"
	"github.com/nn/nn/internal/attachment"
	"github.com/nn/nn/internal/weightfile"
)

// Attachments returns what is saved beside the weights.
func (m *Model) Attachments() *attachment.Set { return &m.attachments }

// Export returns the content of the model's weight file.
func (m *Model) Export() (arrays map[string]array.Array, metadata map[string]string) {
	arrays = map[string]array.Array{}
	m.Read(func() {
		for _, p := range m.named {
			arrays[p.Name] = p.Param.Export(p.Param.Current())
		}
	})
	return arrays, m.attachments.Metadata()
}

// Slots lists what a file is matched against.
func (m *Model) Slots() []weightfile.Slot[*Param] {
	slots := make([]weightfile.Slot[*Param], len(m.named))
	for i, p := range m.named {
		slots[i] = weightfile.Slot[*Param]{Name: p.Name, Param: p.Param, Shape: p.Param.Shape, Dtype: p.Param.value.Dtype}
	}
	return slots
}

// Stage does all that can fail in loading a file. It returns the step that changes the model, to be called within Change.
func (m *Model) Stage(f *weightfile.File, how weightfile.Matching) (commit func()) {
	values := weightfile.Stage(f, m.Slots(), how)
	commitAttachments := m.attachments.Stage(f.Metadata, how.Partial)
	return func() {
		m.Write(func() {
			for p, a := range values {
				p.assign(a)
			}
		})
		commitAttachments()
	}
}
