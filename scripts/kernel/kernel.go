// Package kernel answers Jupyter and runs cells, in place of gophernotes' own loop, so that neither a cell nor a
// page can end the process. The script build joins it to gophernotes and gomacro through the files in _added.
package kernel

import (
	"errors"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cosmos72/gomacro/fast"
	"github.com/cosmos72/gomacro/xreflect"
)

// Hosted is what the kernel takes from gophernotes and from the mended gomacro.
type Hosted struct {
	// Commands runs the lines that start a cell with % or $, and returns the rest. It panics if one fails.
	Commands func(code string) string
	// Completeness says whether code is "complete", "incomplete" or "invalid".
	Completeness func(code string) string
	// Render makes an output of a cell's values.
	Render func([]any, []xreflect.Type) Output
	// Remember returns a function that gives a named type back its present fields and methods.
	Remember func(xreflect.Type) (restore func())
}

// Kernel is one notebook's interpreter and its connection to Jupyter.
type Kernel struct {
	hosted     Hosted
	ir         *fast.Interp
	wire       *wire
	streams    []*stream
	goroutines goroutines
	fits       fits

	latest   atomic.Pointer[cell] // which gets all output
	count    int                  // of cells, as the page numbers them
	failedAt time.Time            // cells that were queued by then do not run
}

// New prepares an interpreter for cells. A process has one kernel.
func New(ir *fast.Interp, hosted Hosted) *Kernel {
	k := &Kernel{hosted: hosted, ir: ir}
	k.goroutines.cells, k.fits.running = map[uintptr]*cell{}, map[*fit]bool{}
	k.latest.Store(newCell(&request{header: []byte("{}")}, 0))
	k.prepareInterpreter()
	k.declareChecks()
	k.catchExits()
	k.offerHost()
	return k
}

// Serve answers Jupyter until it asks for a shutdown. It returns only if it cannot start.
func (k *Kernel) Serve(connectionFile string) (err error) {
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	k.wire, err = listen(connectionFile)
	if err != nil {
		return err
	}
	if err := k.captureStreams(); err != nil {
		return err
	}
	go func() {
		for range interrupts {
			k.stop()
		}
	}()
	go k.answerAll(k.wire.requests(k.wire.control), k.answerAtOnce)
	k.answerAll(k.wire.requests(k.wire.shell), k.answerInTurn)
	return nil
}

func (k *Kernel) answerAll(requests <-chan *request, answer func(*request) object) {
	for r := range requests {
		k.publish(r, "status", object{"execution_state": "busy"})
		reply := object{"status": "ok"}
		if err := try(func() { reply = answer(r) }); err != nil {
			reply = failure(err)
		}
		_ = k.wire.send(r.socket, r.route, r, strings.TrimSuffix(r.kind, "_request")+"_reply", reply)
		k.publish(r, "status", object{"execution_state": "idle"})
		if r.kind == "shutdown_request" {
			os.Exit(0)
		}
	}
}

// answerAtOnce serves the requests that need no interpreter, and so need not wait for a cell.
func (k *Kernel) answerAtOnce(r *request) object {
	switch r.kind {
	case "kernel_info_request":
		return object{
			"status": "ok", "protocol_version": protocol, "implementation": "gophernotes",
			"implementation_version": "0.7.5", "banner": "Go (gophernotes)", "help_links": []any{},
			"language_info": object{
				"name": "go", "version": runtime.Version(), "file_extension": ".go",
				"mimetype": "text/x-go", "pygments_lexer": "go", "codemirror_mode": "go",
			},
		}
	case "interrupt_request":
		k.stop()
		return object{"status": "ok"}
	case "shutdown_request":
		return object{"status": "ok", "restart": r.Restart}
	case "comm_info_request":
		return object{"status": "ok", "comms": object{}}
	case "history_request":
		return object{"status": "ok", "history": []any{}}
	case "inspect_request":
		return object{"status": "ok", "found": false, "data": object{}, "metadata": object{}}
	}
	return failure(errors.New("the Go kernel does not answer " + r.kind))
}

func (k *Kernel) answerInTurn(r *request) object {
	switch r.kind {
	case "execute_request":
		return k.execute(r)
	case "complete_request":
		return k.complete(r.Code, r.Cursor)
	case "is_complete_request":
		return object{"status": k.hosted.Completeness(r.Code), "indent": ""}
	}
	return k.answerAtOnce(r)
}

// queueing is how long the rest of a "Run All" may take to arrive.
const queueing = 100 * time.Millisecond

func (k *Kernel) execute(r *request) object {
	if r.arrived.Before(k.failedAt) {
		return object{"status": "aborted", "execution_count": k.count}
	}
	if !r.Silent {
		k.count++
	}
	c := newCell(r, k.count)
	k.latest.Store(c)
	k.publish(r, "execute_input", object{"code": r.Code, "execution_count": k.count})
	result, err := k.evaluate(c)
	err = c.finish(err)
	k.flush()
	if err == nil && len(result.Data) > 0 && !r.Silent {
		content := result.content()
		content["execution_count"] = k.count
		err = k.wire.publish(r, "execute_result", content)
	}
	if err == nil {
		return object{"status": "ok", "execution_count": k.count, "user_expressions": object{}, "payload": []any{}}
	}
	reply := failure(err)
	k.publish(r, "error", object{"ename": reply["ename"], "evalue": reply["evalue"], "traceback": reply["traceback"]})
	if r.StopOnError && !r.Silent {
		time.Sleep(queueing)
		k.failedAt = time.Now()
	}
	reply["execution_count"] = k.count
	return reply
}

func failure(err error) object {
	name := "Error"
	if errors.Is(err, errStopped) {
		name = "Stopped"
	}
	return object{"status": "error", "ename": name, "evalue": err.Error(), "traceback": []string{err.Error()}}
}

// publish is for content that is sure to be valid JSON.
func (k *Kernel) publish(parent *request, kind string, content object) {
	_ = k.wire.publish(parent, kind, content)
}
