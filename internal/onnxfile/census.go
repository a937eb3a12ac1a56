package onnxfile

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/nn/nn/internal/fail"
)

// An empty message takes 2 bytes in a file and some hundred in memory, so they are counted before they are parsed.
const (
	maxMessages = 8 * maxNodes
	maxStrings  = 2 * maxValues
	maxLevels   = 4 * maxNesting // a branch is three messages deep
)

type census struct{ messages, strings int }

// count stops at malformed bytes, which the parser will refuse.
func (c *census) count(data []byte, of protoreflect.MessageDescriptor, level int) {
	switch c.messages++; {
	case level > maxLevels:
		fail.With("branches are nested more than %d deep", maxNesting)
	case c.messages > maxMessages:
		fail.With("the file has more than %d nodes, attributes, tensors and types, which is the limit", maxMessages)
	}
	for len(data) > 0 {
		number, wire, size := protowire.ConsumeField(data)
		if size < 0 {
			return
		}
		switch field := of.Fields().ByNumber(number); {
		case field == nil || wire != protowire.BytesType:
		case field.Kind() == protoreflect.MessageKind:
			_, _, tag := protowire.ConsumeTag(data)
			inner, _ := protowire.ConsumeBytes(data[tag:])
			c.count(inner, field.Message(), level+1)
		case field.Kind() == protoreflect.StringKind:
			if c.strings++; c.strings > maxStrings {
				fail.With("the file has more than %d names, which is the limit", maxStrings)
			}
		}
		data = data[size:]
	}
}
