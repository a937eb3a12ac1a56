package main

import (
	"errors"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/reg"
)

func init() { families["isa/vendor"] = writeVendor }

// writeVendor writes the function that asks the processor who made it, which golang.org/x/sys/cpu does not.
func writeVendor() error {
	const signature = "() (firstLetters uint32)"
	u := newUnit(vectorBytes)
	u.Function("vendor")
	u.Attributes(attr.NOSPLIT)
	u.SignatureExpr("func" + signature)
	u.XORL(reg.EAX, reg.EAX)
	u.CPUID()
	u.Store(reg.EBX, u.ReturnIndex(0))
	u.RET()
	code, err := u.Result()
	if err != nil {
		return err
	}
	return errors.Join(pass.Compile.Execute(code), writeAssembly("../isa/vendor_amd64.s", code),
		writeGo("../isa/vendor_amd64.go", "!purego", "func vendor"+signature+"\n"))
}
