// Package ranks is what the processes of a data-parallel job say to each other, over any transport.
// Its functions panic as fail.Must does.
//
// Whenever ranks wait for each other they first name a topic, so a rank that has gone another
// way, or is closing, gives all of them an error and not a hang.
package ranks

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nn/nn/internal/dtype"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/kernel"
)

// Transport is the collective operations. Every rank makes the same calls in the same order.
type Transport interface {
	// Gather sets all to each rank's bytes in turn, of which there are sizes[rank].
	Gather(all []byte, sizes []int, mine []byte) error
	// Broadcast copies rank 0's bytes to the others.
	Broadcast(data []byte) error
	// StartSum starts to replace host floats by their sums over the ranks, the same bits on each.
	// It may keep their memory until Close, so callers use the same again.
	StartSum(floats kernel.Buffer) error
	// Wait finishes every sum.
	Wait() error
	// Close ends the rank's part. Unless it is together with the others, they must be made to fail.
	Close(together bool) error
}

// Group is one rank's end of a job, for one goroutine at a time. A nil Group is a process on its own.
type Group struct {
	transport  Transport
	rank, size int
	broken     error
	closed     bool
	staging    map[*kernel.Backend][]kernel.Pinned // for each bucket
}

// New returns the group of a transport.
func New(t Transport, rank, size int) *Group {
	return &Group{transport: t, rank: rank, size: size, staging: map[*kernel.Backend][]kernel.Pinned{}}
}

// Rank returns the number of this process, from 0.
func (g *Group) Rank() int {
	if g == nil {
		return 0
	}
	return g.rank
}

// Size returns how many ranks there are.
func (g *Group) Size() int {
	if g == nil {
		return 1
	}
	return g.size
}

// check breaks the group on an error after which the ranks are out of step.
func (g *Group) check(err error) {
	if err != nil && g.broken == nil {
		g.broken = err
	}
	fail.Check(g.broken)
}

// Together runs f, as every rank does. A failure that is not [Common] breaks the group.
func (g *Group) Together(f func()) {
	err := fail.Try(f)
	if _, agreed := errors.AsType[common](err); agreed || g == nil {
		fail.Check(err)
	} else if err != nil {
		g.check(fmt.Errorf("rank %d: %w", g.rank, err))
	}
}

// Close waits for the other ranks to close too. If they are at something else, it is an error for all.
func (g *Group) Close() error {
	if g == nil || g.closed {
		return nil
	}
	err := fail.Try(func() { g.Gather("closing the group", nil) })
	g.closed, g.broken = true, errors.New("the group is closed")
	return errors.Join(err, g.transport.Close(err == nil))
}

// Message is the parts that one rank sent. Each starts at a multiple of 8 bytes.
type Message [][]byte

// An envelope is a topic, whether the sender has failed, and the length of what follows.
const (
	topicBytes    = 31
	envelopeBytes = topicBytes + 1 + 8
)

// Gather returns the message of each rank. If any has an error, all fail with it.
func (g *Group) Gather(topic string, err error, parts ...[]byte) []Message {
	if g == nil {
		fail.Check(err)
		return []Message{parts}
	}
	messages, failures := g.exchange(topic, err, parts)
	fail.Check(firstOf(failures))
	return messages
}

// Agree returns one error on every rank if any has one. Those that are mild yield to the others.
func (g *Group) Agree(topic string, err, mild error) error {
	if g == nil {
		return err
	}
	_, failures := g.exchange(topic, err, nil)
	if slices.ContainsFunc(failures, func(err error) bool { return err != nil && !errors.Is(err, mild) }) {
		for rank, err := range failures {
			if errors.Is(err, mild) {
				failures[rank] = nil
			}
		}
	}
	return firstOf(failures)
}

// OnFirst calls f on rank 0 alone, and returns its error on every rank.
func (g *Group) OnFirst(topic string, f func() error) (err error) {
	if g.Rank() == 0 {
		err = fail.Try(func() { fail.Check(f()) })
	}
	return g.Agree(topic, err, nil)
}

func (g *Group) exchange(topic string, own error, parts Message) (messages []Message, failures []error) {
	g.check(nil)
	envelope := make([]byte, topicBytes+1, envelopeBytes)
	if copy(envelope[:topicBytes], topic); own != nil {
		envelope[topicBytes], parts = 1, describe(own)
	}
	body := parts.encode()
	envelopes := g.gather(binary.LittleEndian.AppendUint64(envelope, uint64(len(body))), slices.Repeat([]int{envelopeBytes}, g.size))
	sizes := make([]int, g.size)
	for rank, e := range envelopes {
		if first, other := envelopes[0][:topicBytes], e[:topicBytes]; !bytes.Equal(first, other) {
			g.check(fmt.Errorf("the ranks have parted ways: rank %d is %s, but rank 0 is %s", rank, bytes.TrimRight(other, "\x00"), bytes.TrimRight(first, "\x00")))
		}
		sizes[rank] = int(binary.LittleEndian.Uint64(e[topicBytes+1:]))
	}
	messages, failures = make([]Message, g.size), make([]error, g.size)
	for rank, body := range g.gather(body, sizes) {
		if messages[rank] = decode(body); envelopes[rank][topicBytes] != 0 {
			failures[rank] = remote(messages[rank])
		}
	}
	failures[g.rank] = own
	return messages, failures
}

func (g *Group) gather(mine []byte, sizes []int) [][]byte {
	total := 0
	for _, n := range sizes {
		total += n
	}
	all, each := Bytes(make([]uint64, total/8)), make([][]byte, g.size)
	if total > 0 {
		g.check(g.transport.Gather(all, sizes, mine))
	}
	for rank, n := range sizes {
		each[rank], all = all[:n], all[n:]
	}
	return each
}

func (m Message) encode() (body []byte) {
	for _, part := range m {
		body = append(binary.LittleEndian.AppendUint64(body, uint64(len(part))), part...)
		body = append(body, make([]byte, -len(part)&7)...)
	}
	return body
}

func decode(body []byte) (m Message) {
	for len(body) > 0 {
		n := int(binary.LittleEndian.Uint64(body))
		m, body = append(m, body[8:][:n:n]), body[8+n+-n&7:]
	}
	return m
}

// Bytes returns the memory of numbers, as a part of a message.
func Bytes[T any](numbers []T) []byte { return kernel.HostBuffer(numbers).Bytes() }

// Numbers undoes [Bytes].
func Numbers[T any](part []byte) []T {
	dt := dtype.Of[T]()
	return kernel.Elems[T](kernel.HostBuffer(part).View(0, dt, len(part)/int(dt.Size())))
}

// Broadcast copies rank 0's bytes to the others. The ranks have just agreed on how many there are.
func (g *Group) Broadcast(data []byte) {
	g.check(nil)
	g.check(g.transport.Broadcast(data))
}

// Same fails on every rank, naming the first line that differs, unless all describe a thing alike.
func (g *Group) Same(thing string, lines ...string) {
	topic, text := "comparing the "+thing, []byte(strings.Join(lines, "\x00"))
	digest := sha256.Sum256(text)
	other := slices.IndexFunc(g.Gather(topic, nil, digest[:]), func(m Message) bool { return !bytes.Equal(m[0], digest[:]) })
	if other < 0 {
		return
	}
	texts := g.Gather(topic, nil, text)
	other = slices.IndexFunc(texts, func(m Message) bool { return !bytes.Equal(m[0], texts[0][0]) })
	linesOf := func(rank int) []string { return append(strings.Split(string(texts[rank][0]), "\x00"), "nothing more") }
	got, want := linesOf(other), linesOf(0)
	for got[0] == want[0] {
		got, want = got[1:], want[1:]
	}
	fail.Check(Common(fmt.Errorf("the ranks differ in their %s: rank %d has %s, but rank 0 has %s", thing, other, got[0], want[0])))
}
