package kernel

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"time"

	"github.com/go-zeromq/zmq4"
)

// protocol is the version of Jupyter's messages. From 5.2 on, a cursor counts code points.
const protocol = "5.3"

const delimiter = "<IDS|MSG>"

// diagnostics goes to Jupyter's terminal, also after os.Stderr has been led to the cells.
var diagnostics = log.New(os.Stderr, "Go kernel: ", 0)

type object = map[string]any

// request is a message from a page, with the fields of every kind that we answer.
type request struct {
	kind    string
	header  json.RawMessage
	route   [][]byte
	socket  zmq4.Socket
	arrived time.Time

	Code        string `json:"code"`
	Cursor      int    `json:"cursor_pos"`
	Silent      bool   `json:"silent"`
	StopOnError bool   `json:"stop_on_error"`
	Restart     bool   `json:"restart"`
}

// wire is the kernel's sockets. A page may leave at any time, so a message that cannot be sent is dropped.
type wire struct {
	shell, control, broadcast zmq4.Socket
	key                       []byte
	session                   string
}

func listen(connectionFile string) (*wire, error) {
	var file struct {
		Transport, IP, Key string
		Shell              int `json:"shell_port"`
		Control            int `json:"control_port"`
		Broadcast          int `json:"iopub_port"`
		Input              int `json:"stdin_port"`
		Heartbeat          int `json:"hb_port"`
	}
	text, err := os.ReadFile(connectionFile)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, &file); err != nil {
		return nil, fmt.Errorf("%s: %w", connectionFile, err)
	}
	ctx := context.Background()
	quiet := zmq4.WithLogger(log.New(io.Discard, "", 0)) // about each page that leaves while it connects
	router := func() zmq4.Socket { return zmq4.NewRouter(ctx, quiet) }
	w := &wire{router(), router(), zmq4.NewPub(ctx, quiet), []byte(file.Key), rand.Text()}
	heartbeat := router()
	for port, socket := range map[int]zmq4.Socket{
		file.Shell: w.shell, file.Control: w.control, file.Broadcast: w.broadcast,
		file.Input: router(), file.Heartbeat: heartbeat,
	} {
		if err := socket.Listen(fmt.Sprintf("%s://%s:%d", file.Transport, file.IP, port)); err != nil {
			return nil, err
		}
	}
	go echo(heartbeat)
	return w, nil
}

func echo(socket zmq4.Socket) {
	for {
		if ping, err := socket.Recv(); err == nil {
			_ = socket.Send(ping)
		}
	}
}

// requests reads a socket for ever. It reads ahead, so that each request knows when it arrived.
func (w *wire) requests(socket zmq4.Socket) <-chan *request {
	queue := make(chan *request, 4096)
	go func() {
		for {
			r, err := w.receive(socket)
			if err != nil {
				diagnostics.Println("dropped a request:", err)
				continue
			}
			queue <- r
		}
	}()
	return queue
}

func (w *wire) receive(socket zmq4.Socket) (*request, error) {
	message, err := socket.Recv()
	if err != nil {
		return nil, err
	}
	frames := message.Frames
	at := slices.IndexFunc(frames, func(frame []byte) bool { return string(frame) == delimiter })
	if at < 0 || len(frames) < at+6 {
		return nil, fmt.Errorf("its %d frames are not a Jupyter message", len(frames))
	}
	parts := frames[at+2 : at+6] // header, parent, metadata, content
	if !hmac.Equal(frames[at+1], w.sign(parts)) {
		return nil, errors.New("it is not signed with this kernel's key")
	}
	var header struct {
		Kind string `json:"msg_type"`
	}
	if err := json.Unmarshal(parts[0], &header); err != nil {
		return nil, err
	}
	r := &request{kind: header.Kind, header: parts[0], route: frames[:at], socket: socket, arrived: time.Now()}
	r.StopOnError = true
	return r, json.Unmarshal(parts[3], r)
}

func (w *wire) sign(parts [][]byte) []byte {
	if len(w.key) == 0 {
		return nil
	}
	mac := hmac.New(sha256.New, w.key)
	mac.Write(slices.Concat(parts...))
	return hex.AppendEncode(nil, mac.Sum(nil))
}

// send returns an error only if the content cannot be written as JSON.
func (w *wire) send(socket zmq4.Socket, route [][]byte, parent *request, kind string, content object) error {
	header := object{
		"msg_id": rand.Text(), "msg_type": kind, "session": w.session, "username": "kernel",
		"version": protocol, "date": time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"),
	}
	var parts [][]byte
	for _, part := range []any{header, parent.header, object{}, content} {
		encoded, err := json.Marshal(part)
		if err != nil {
			return err
		}
		parts = append(parts, encoded)
	}
	_ = socket.Send(zmq4.NewMsgFrom(slices.Concat(route, [][]byte{[]byte(delimiter), w.sign(parts)}, parts)...))
	return nil
}

// publish sends to every page.
func (w *wire) publish(parent *request, kind string, content object) error {
	return w.send(w.broadcast, [][]byte{[]byte(kind)}, parent, kind, content)
}
