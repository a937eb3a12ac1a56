//go:build linux

// Ptxgen compiles a CUDA source file to PTX with NVRTC. It takes one at a time because
// NVRTC's output depends on what the process has compiled before. scripts/ptx runs it.
//
//	ptxgen FILE.cu FILE.ptx
//
// The PTX is for compute capability 7.5, or for that in a name such as attention_sm80.cu.
package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"regexp"

	"github.com/ebitengine/purego"
)

func optionsFor(source string) []string {
	capability := "75"
	if named := regexp.MustCompile(`_sm(\d+)\.cu$`).FindStringSubmatch(source); named != nil {
		capability = named[1]
	}
	return []string{
		"--gpu-architecture=compute_" + capability, "--std=c++17", "--device-as-default-execution-space", "--include-path=.",
	}
}

func main() {
	log.SetFlags(0)
	nvrtc, err := purego.Dlopen("libnvrtc.so.12", purego.RTLD_NOW)
	if err != nil {
		log.Fatal(err)
	}
	if err := compile(nvrtc, os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func compile(nvrtc uintptr, source, output string) error {
	text, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	var create func(program *uintptr, text, name string, headers int32, headerTexts, headerNames uintptr) int32
	var build func(program uintptr, count int32, options []*byte) int32
	purego.RegisterLibFunc(&create, nvrtc, "nvrtcCreateProgram")
	purego.RegisterLibFunc(&build, nvrtc, "nvrtcCompileProgram")

	var program uintptr
	if status := create(&program, string(text), source, 0, 0, 0); status != 0 {
		return fmt.Errorf("%s: nvrtcCreateProgram returned %d", source, status)
	}
	var cOptions []*byte
	for _, option := range optionsFor(source) {
		cOptions = append(cOptions, &[]byte(option + "\x00")[0])
	}
	status := build(program, int32(len(cOptions)), cOptions)
	if messages := result(nvrtc, program, "nvrtcGetProgramLog"); status != 0 || len(messages) > 0 {
		return fmt.Errorf("%s: nvrtcCompileProgram returned %d\n%s", source, status, messages)
	}
	return os.WriteFile(output, result(nvrtc, program, "nvrtcGetPTX"), 0o644)
}

// result reads a text through one of NVRTC's pairs of functions, getter+"Size" and getter.
func result(nvrtc, program uintptr, getter string) []byte {
	var getSize func(program uintptr, size *uint64)
	var get func(program uintptr, text []byte)
	purego.RegisterLibFunc(&getSize, nvrtc, getter+"Size")
	purego.RegisterLibFunc(&get, nvrtc, getter)
	var size uint64
	getSize(program, &size)
	text := make([]byte, size)
	get(program, text)
	return bytes.TrimRight(text, "\x00")
}
