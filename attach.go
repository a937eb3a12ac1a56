package nn

import (
	"github.com/nn/nn/internal/attachment"
	"github.com/nn/nn/internal/fail"
)

// Attach has [Model.Save] store what v points to, as JSON, and [Model.Load] replace it
// if the file has one of that name. It suits a vocabulary, or the model's sizes.
// Fields that JSON leaves out, such as unexported ones, are not saved, and loading leaves them as they are.
func (m *Model) Attach(name string, v any) (err error) {
	defer fail.Guard("attach "+name, &err)
	m.core().Attachments().Attach(name, v)
	return nil
}

// LoadAttachment reads one attachment of a saved model into what v points to. It needs no
// model, so it can supply the sizes that building one takes.
func LoadAttachment(path, name string, v any) (err error) {
	defer fail.Guard("load "+path, &err)
	attachment.Load(path, name, v)
	return nil
}
