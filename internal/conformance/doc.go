// Package conformance has only tests. They run reference cases, values and gradients, through
// the public API: in float32 and float64, as a plan on each device built in, and on the CPU
// under gorgonia.Grad with a plain TapeMachine.
//
//	go test ./internal/conformance               # the cases in testdata
//	NN_CASES=DIR go test ./internal/conformance  # every *.jsonl below the absolute path DIR
//
// A case is a line of JSON and a subtest, TestCases/OP/NAME. An unknown op, attribute or input fails.
//
//	name, op, attrs             scripts/make_cases.py defines them; what is omitted takes PyTorch's default
//	inputs, outputs             name to {dtype, shape, data}, row-major; "nan", "inf" and "-inf" are strings
//	output_grads, input_grads   given the first, the gradients of the inputs must be the second
//	error                       the call must return an error, for this reason, and change no input
//	precision                   "float32" if the expected values are only that exact
//
// To add a family of ops, register them in a test file of its own, as dense_test.go does, and
// commit some cases, with PyTorch, torchvision and scikit-learn installed:
//
//	python scripts/make_cases.py internal/conformance/testdata -n 4 -only OP,OP
package conformance
