package main

import (
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
)

// After a subtraction, arm64's carry is the opposite of amd64's.
var (
	signedConditions   = []string{"EQ", "NE", "LT", "LE", "GT", "GE", "MI", "PL"}
	unsignedConditions = map[string]string{"CS": "LO", "CC": "HS", "HI": "HI", "LS": "LS"}
)

// updates are the instructions that combine their first operand into their second.
var updates = map[string]string{
	"ADDQ": "ADD", "SUBQ": "SUB", "INCQ": "ADD", "DECQ": "SUB", "IMULQ": "MUL",
	"ANDQ": "AND", "ORQ": "ORR", "XORQ": "EOR", "SHLQ": "LSL", "SHRQ": "LSR",
}

func readsFlags(in *ir.Instruction) bool {
	return in.IsConditional || strings.HasPrefix(in.Opcode, "CMOV") || in.Opcode == "ADCQ"
}

func writesFlags(in *ir.Instruction) bool {
	return !slices.ContainsFunc([]string{"V", "J", "MOV", "CMOV", "LEA", "PREFETCH"}, func(prefix string) bool {
		return strings.HasPrefix(in.Opcode, prefix)
	})
}

// studyFlags finds the instructions that must set the flags. No other rule touches them.
func (n *neon) studyFlags() {
	n.flagsRead = map[*ir.Instruction]bool{}
	for _, in := range n.fn.Instructions() {
		if !readsFlags(in) {
			continue
		}
		for _, writer := range latest(in, writesFlags) {
			n.flagsRead[writer] = true
		}
	}
}

// condition returns the arm64 name of a condition that n.at tests.
func (n *neon) condition(name string) string {
	if slices.Contains(signedConditions, name) {
		return name
	}
	n.require(unsignedConditions[name] != "", "no rule for this condition")
	for _, writer := range latest(n.at, writesFlags) {
		n.require(writer.Opcode == "CMPQ" || writer.Opcode == "SUBQ", "an unsigned condition must follow a subtraction")
	}
	return unsignedConditions[name]
}

func (n *neon) conditional() {
	ops := n.at.Operands
	switch name, isMove := strings.CutPrefix(n.at.Opcode, "CMOVQ"); {
	case isMove:
		n.line("CSEL %s, %s, %[3]s, %[3]s", n.condition(name), n.value(ops[0]), general(ops[1]))
	case n.at.IsConditional:
		n.line("B%s %s", n.condition(name[1:]), ops[0].Asm())
	case name == "ADCQ" && ops[0] == Imm(0) && !n.flagsRead[n.at]:
		n.line("CINC %s, %[2]s, %[2]s", n.condition("CS"), general(ops[1]))
	default:
		n.unknown()
	}
}

// value returns an integer operand as an immediate or a register.
func (n *neon) value(o Op) string {
	switch {
	case operand.IsMem(o):
		n.line("MOVD %s, %s", n.memory(o, 8), valueTemp)
		return valueTemp
	case operand.IsRegister(o):
		return general(o)
	}
	return o.Asm()
}

// integer restates an instruction on general registers.
func (n *neon) integer() {
	switch opcode, ops := n.at.Opcode, n.at.Operands; {
	case opcode == "INCQ" || opcode == "DECQ":
		n.update(updates[opcode], Imm(1), ops[0])
	case updates[opcode] != "":
		n.update(updates[opcode], ops[0], ops[1])
	case opcode == "CMPQ":
		n.line("CMP %s, %s", n.value(ops[1]), n.value(ops[0]))
	case opcode == "TESTQ":
		n.line("TST %s, %s", n.value(ops[0]), n.value(ops[1]))
	default:
		n.require(!n.flagsRead[n.at], "no rule for its flags")
		n.flagless(opcode, ops)
	}
}

func (n *neon) update(mnemonic string, src, dst Op) {
	value, result, memory := n.value(src), resultTemp, ""
	if operand.IsMem(dst) {
		memory = n.memory(dst, 8)
		n.line("MOVD %s, %s", memory, result)
	} else {
		result = general(dst)
	}
	switch {
	case !n.flagsRead[n.at]:
		n.line("%s %s, %s", mnemonic, value, result)
	case mnemonic == "ADD" || mnemonic == "SUB":
		n.line("%sS %s, %s", mnemonic, value, result)
	default:
		n.line("%s %s, %s", mnemonic, value, result)
		n.line("CMP $0, %s", result)
	}
	if memory != "" {
		n.line("MOVD %s, %s", result, memory)
	}
}

func (n *neon) flagless(opcode string, ops []Op) {
	switch opcode {
	case "MOVQ":
		n.moveInteger(ops[0], ops[1])
	case "MOVW":
		n.require(operand.IsRegister(ops[0]) && operand.IsMem(ops[1]), "no rule but for a store")
		n.line("MOVH %s, %s", general(ops[0]), n.memory(ops[1], 2))
	case "LEAQ":
		if m := ops[0].(Mem); m.Index != nil && m.Disp == 0 {
			n.line("ADD %s, %s, %s", scaledIndex(m), general(m.Base), general(ops[1]))
		} else {
			base, offset := n.locate(m)
			n.line("ADD $%d, %s, %s", offset, base, general(ops[1]))
		}
	case "NEGQ":
		n.line("NEG %[1]s, %[1]s", general(ops[0]))
	case "IMUL3Q":
		n.line("MOVD %s, %s", ops[0].Asm(), valueTemp)
		n.line("MUL %s, %s, %s", valueTemp, general(ops[1]), general(ops[2]))
	case "BSFQ":
		n.line("RBIT %s, %s", general(ops[0]), general(ops[1]))
		n.line("CLZ %[1]s, %[1]s", general(ops[1]))
	case "PREFETCHT0", "PREFETCHT1":
		base, offset := n.locate(ops[0].(Mem))
		n.line("PRFM %d(%s), PLDL%cKEEP", max(offset, 0)&^7, base, opcode[len(opcode)-1]+1)
	case "JMP":
		n.line("B %s", ops[0].Asm())
	case "RET":
		n.line("RET")
	default:
		n.unknown()
	}
}

func (n *neon) moveInteger(from, to Op) {
	switch {
	case isVector(from) || isVector(to):
		n.unknown()
	case operand.IsMem(from):
		n.line("MOVD %s, %s", n.memory(from, 8), general(to))
	case !operand.IsMem(to):
		n.line("MOVD %s, %s", n.value(from), general(to))
	case operand.IsRegister(from):
		n.line("MOVD %s, %s", general(from), n.memory(to, 8))
	default:
		n.line("MOVD %s, %s", from.Asm(), valueTemp)
		n.line("MOVD %s, %s", valueTemp, n.memory(to, 8))
	}
}
