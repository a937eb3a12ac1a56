package fail

import (
	"errors"
	"fmt"
)

// Kind is a class of errors, which errors.Is finds by its Err. Package nn exports those.
type Kind struct{ Err error }

// The kinds.
var (
	Shape = &Kind{errors.New("wrong shape")}        // ranks, lengths and axes
	Type  = &Kind{errors.New("wrong element type")} // also one-hot against dense
	Index = &Kind{errors.New("index out of range")} // positions, classes and lengths, given or in an array
)

// Errorf returns an error of this kind, whose text is only what format gives.
func (k *Kind) Errorf(format string, args ...any) error {
	return &kindError{fmt.Errorf(format, args...), k}
}

// With is Check of Errorf.
func (k *Kind) With(format string, args ...any) { Check(k.Errorf(format, args...)) }

type kindError struct {
	error
	kind *Kind
}

func (e *kindError) Is(target error) bool { return errors.Is(target, e.kind.Err) }
func (e *kindError) Unwrap() error        { return e.error }
