// This file is added to gophernotes, whose main then calls serve.

package main

import (
	"fmt"
	"os"

	"github.com/cosmos72/gomacro/fast"
	"github.com/cosmos72/gomacro/xreflect"

	"github.com/nn/nn/scripts/kernel"
)

func serve(connectionFile string) {
	ir := fast.New()
	renderer := &Kernel{ir: ir, display: importPackage(ir, "display", "display")}
	renderer.initRenderers()
	k := kernel.New(ir, kernel.Hosted{
		Commands: func(code string) string { return evalSpecialCommands(ir, OutErr{os.Stdout, os.Stderr}, code) },
		Completeness: func(code string) string {
			status, _ := checkComplete(code, ir)
			return status
		},
		Render: func(values []any, types []xreflect.Type) kernel.Output {
			return kernel.Output(renderer.autoRenderResults(values, types))
		},
		Remember: xreflect.Remember,
	})
	fast.Go, fast.Suggest = k.Go, kernel.Suggest
	ir.DeclFunc("Display", func(data Data) error { return k.Display(kernel.Output(data)) })
	fmt.Fprintln(os.Stderr, k.Serve(connectionFile))
	os.Exit(1)
}
