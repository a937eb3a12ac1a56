package main

import "github.com/nn/nn/internal/formula"

// The kernels of the Extra rows number them from 0.
func init() {
	family("vec", "extra", func(f *File) {
		mapKernels(f, "Extra", formula.Functions[formula.CommonFunctions:])
		binaryKernel(f, "Extra", formula.Operators[formula.CommonOperators:])
	})
}
