package kernel

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"reflect"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/cosmos72/gomacro/imports"
)

// catchExits replaces, for cells, the functions of the standard library that can end the process.
func (k *Kernel) catchExits() {
	replace := func(path, name string, f any) { imports.Packages[path].Binds[name] = reflect.ValueOf(f) }
	replace("os", "Exit", func(code int) { k.exit(fmt.Errorf("os.Exit(%d) was called", code)) })
	replace("time", "AfterFunc", func(d time.Duration, f func()) *time.Timer { return time.AfterFunc(d, k.guard(f)) })
	replace("log", "New", func(w io.Writer, prefix string, flags int) *log.Logger {
		return log.New(logWriter{k, w}, prefix, flags)
	})
	replace("log", "SetOutput", func(w io.Writer) { log.SetOutput(logWriter{k, w}) })
	log.SetOutput(logWriter{k, nil})
}

// exit ends the calling goroutine and its cell.
func (k *Kernel) exit(err error) {
	c := k.goroutines.owner()
	if c != nil {
		k.end(c, err)
		panic(err)
	}
	if onWorker() {
		k.end(k.latest.Load(), err)
		panic(err)
	}
	k.fail(k.latest.Load(), err)
	runtime.Goexit() // as nothing may be there to recover
}

var startedByNN = regexp.MustCompile(`(?m)^created by github\.com/nn/nn/(data|internal/)`)

// onWorker reports whether nn started the calling goroutine, as it does for transforms. It recovers from a panic
// there, and needs the goroutine afterwards.
func onWorker() bool { return startedByNN.Match(debug.Stack()) }

// logWriter does not return to log.Fatal, which would exit next. That covers compiled packages too.
type logWriter struct {
	kernel *Kernel
	to     io.Writer // or nil for whatever os.Stderr is
}

var (
	fatalFunction = regexp.MustCompile(`^log\.(\(\*Logger\)\.)?Fatal`)
	timestamp     = regexp.MustCompile(`^\d{4}/\d\d/\d\d \d\d:\d\d:\d\d `)
)

func (w logWriter) Write(line []byte) (int, error) {
	to := cmp.Or(w.to, io.Writer(os.Stderr))
	if !calledByFatal() {
		return to.Write(line)
	}
	if to != os.Stderr && to != os.Stdout { // which would show it twice
		_, _ = to.Write(line)
	}
	w.kernel.exit(errors.New("log.Fatal: " + strings.TrimSpace(timestamp.ReplaceAllString(string(line), ""))))
	return 0, nil
}

func calledByFatal() bool {
	callers := make([]uintptr, 8)
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
	for {
		frame, more := frames.Next()
		if fatalFunction.MatchString(frame.Function) {
			return true
		}
		if !more {
			return false
		}
	}
}
