package kernel

import (
	"errors"
	"go/ast"
	"go/token"
	"runtime"
	"slices"
	"sync/atomic"
)

// The functions whose calls are added to a cell's code. No cell can spell their names.
const (
	checkLoop   = "·loop"
	checkCall   = "·call"
	checkResume = "·resume"
	guardFunc   = "·guard"
)

// anyEnded spares the checks their look-up until a cell has been ended.
var anyEnded atomic.Bool

// One call in callsPerCheck is checked. maxFrames is far below the depth at which Go ends the process.
const callsPerCheck, maxFrames = 4096, 400_000

func (k *Kernel) declareChecks() {
	// A loop stops between two turns, so a training loop leaves whole steps.
	loop := func() {
		if c := k.endedCaller(); c != nil && (c.abandoned.Load() || len(k.fits.of(c)) == 0) {
			panic(c.cause)
		}
	}
	var calls atomic.Uint32
	k.ir.DeclFunc(checkLoop, loop)
	k.ir.DeclFunc(checkCall, func() {
		if calls.Add(1)%callsPerCheck != 0 {
			return
		}
		loop()
		if runtime.Callers(maxFrames, make([]uintptr, 1)) > 0 {
			k.exit(errors.New("stack overflow: calls are nested too deeply"))
		}
	})
	k.ir.DeclFunc(checkResume, func() {
		if c := k.endedCaller(); c != nil && c.abandoned.Load() {
			panic(c.cause)
		}
	})
	k.ir.DeclFunc(guardFunc, k.guard)
}

// endedCaller returns the calling goroutine's cell if that was ended, or else nil.
func (k *Kernel) endedCaller() *cell {
	if !anyEnded.Load() {
		return nil
	}
	c := k.goroutines.owner()
	if latest := k.latest.Load(); c == nil && latest.abandoned.Load() && onWorker() {
		c = latest
	}
	if c != nil && c.endedBy() != nil {
		return c
	}
	return nil
}

// addChecks puts a check at the start of each loop and function, and after each statement that may wait.
// It leaves alone the literals that are deferred, so that they can clean up.
func addChecks(root ast.Node) {
	var edits []func() // made after the walk, which must not meet the checks
	ast.Inspect(root, func(n ast.Node) bool {
		edits = append(edits, func() { addChecksTo(n) })
		_, deferred := n.(*ast.DeferStmt)
		return !deferred
	})
	for _, edit := range slices.Backward(edits) {
		edit()
	}
}

func addChecksTo(n ast.Node) {
	switch n := n.(type) {
	case *ast.ForStmt:
		startWith(n.Body, checkLoop)
	case *ast.RangeStmt:
		startWith(n.Body, checkLoop)
	case *ast.FuncDecl:
		startWith(n.Body, checkCall)
	case *ast.FuncLit:
		startWith(n.Body, checkCall)
	case *ast.BlockStmt:
		n.List = withChecks(n.List)
	case *ast.CaseClause:
		n.Body = withChecks(n.Body)
	case *ast.CommClause:
		n.Body = slices.Insert(withChecks(n.Body), 0, callOf(checkResume, n))
	case *ast.CallExpr:
		guardGoMethod(n)
	}
}

func callOf(name string, at ast.Node) ast.Stmt {
	return &ast.ExprStmt{X: &ast.CallExpr{Fun: &ast.Ident{Name: name, NamePos: at.Pos()}}}
}

func startWith(body *ast.BlockStmt, check string) {
	if body != nil {
		body.List = slices.Insert(body.List, 0, callOf(check, body))
	}
}

func withChecks(statements []ast.Stmt) (checked []ast.Stmt) {
	for i, s := range statements {
		if branch, ok := s.(*ast.BranchStmt); ok && branch.Label != nil { // a goto may close a loop
			checked = append(checked, callOf(checkLoop, s))
		}
		checked = append(checked, s)
		if i+1 < len(statements) && mayWait(s) {
			checked = append(checked, callOf(checkResume, s))
		}
	}
	return checked
}

func mayWait(s ast.Stmt) bool {
	switch s.(type) {
	case *ast.CaseClause, *ast.CommClause: // nothing can go between these
		return false
	}
	for n := range ast.Preorder(s) {
		switch n := n.(type) {
		case *ast.CallExpr, *ast.SendStmt, *ast.RangeStmt:
			return true
		case *ast.UnaryExpr:
			if n.Op == token.ARROW {
				return true
			}
		}
	}
	return false
}

// guardGoMethod guards the literal in group.Go(func() {…}), which a sync.WaitGroup runs on a goroutine.
func guardGoMethod(call *ast.CallExpr) {
	method, isMethod := call.Fun.(*ast.SelectorExpr)
	if !isMethod || method.Sel.Name != "Go" || len(call.Args) != 1 {
		return
	}
	if f, ok := call.Args[0].(*ast.FuncLit); ok && f.Type.Params.NumFields()+f.Type.Results.NumFields() == 0 {
		call.Args[0] = &ast.CallExpr{Fun: &ast.Ident{Name: guardFunc, NamePos: f.Pos()}, Args: []ast.Expr{f}}
	}
}
