package kernel

import (
	"bytes"
	"crypto/rand"
	"maps"
	"os"
	"sync"
	"time"
	"unicode/utf8"
)

// Output is something to show, by MIME type. It converts from gophernotes' display.Data.
type Output struct{ Data, Metadata, Transient map[string]any }

func (o Output) content() object {
	content := object{}
	for name, part := range map[string]object{"data": o.Data, "metadata": o.Metadata, "transient": o.Transient} {
		filled := object{} // as Jupyter refuses null
		maps.Copy(filled, part)
		content[name] = filled
	}
	return content
}

// Display adds an output to the latest cell, after all that has been printed.
func (k *Kernel) Display(o Output) error {
	k.flush()
	return k.wire.publish(k.latest.Load().request, "display_data", o.content())
}

// stream forwards os.Stdout or os.Stderr to the latest cell. Its pipe outlives the cell, as loggers keep it.
type stream struct {
	file     **os.File
	send     func(text string)
	flushing sync.Mutex
	pipe     *os.File
	mark     []byte // written to the pipe to learn when all before it has been sent
	reached  chan struct{}
}

// sendEvery keeps a cell that prints in a loop under Jupyter's limit on messages.
const sendEvery = 10 * time.Millisecond

func (k *Kernel) captureStreams() error {
	for name, file := range map[string]**os.File{"stdout": &os.Stdout, "stderr": &os.Stderr} {
		s := &stream{file: file, mark: []byte(rand.Text()), reached: make(chan struct{}), send: func(text string) {
			k.publish(k.latest.Load().request, "stream", object{"name": name, "text": text})
		}}
		if err := s.open(); err != nil {
			return err
		}
		k.streams = append(k.streams, s)
	}
	return nil
}

func (s *stream) open() error {
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	s.pipe, *s.file = w, w
	go s.forward(r)
	return nil
}

func (s *stream) forward(r *os.File) {
	defer r.Close()
	buffer := make([]byte, 1<<20) // at least the pipe's size, so that no read splits a mark
	var held []byte
	for {
		n, err := r.Read(buffer)
		if err != nil {
			return
		}
		before, after, marked := bytes.Cut(buffer[:n], s.mark)
		held = s.sendWhole(append(held, before...))
		if marked {
			s.reached <- struct{}{}
			held = s.sendWhole(append(held, after...))
		} else {
			time.Sleep(sendEvery)
		}
	}
}

// sendWhole sends text but for the start of a character at its end, which it returns.
func (s *stream) sendWhole(text []byte) (rest []byte) {
	end := len(text)
	for i := max(0, end-utf8.UTFMax+1); i < end; i++ {
		if !utf8.FullRune(text[i:]) {
			end = i
		}
	}
	if end > 0 {
		s.send(string(text[:end]))
	}
	return text[end:]
}

// flush returns when all that was printed has been sent.
func (k *Kernel) flush() {
	for _, s := range k.streams {
		s.flushing.Lock()
		if _, err := s.pipe.Write(s.mark); err == nil {
			<-s.reached
		} else if err := s.open(); err != nil { // a cell has closed it
			diagnostics.Println(err)
		}
		s.flushing.Unlock()
	}
}
