package kernel

// MatMul sets C = Fn(A·B + Bias) for each of Batch products that lie one after another.
// C is [M, N]; A is [M, K], or [K, M] with TransA; B is [K, N], or [N, K] with TransB.
// Bias [N] is optional. With a Batch of 1, B may be bfloat16.
type MatMul struct {
	C, A, B, Bias  Buffer
	Batch, M, N, K int
	TransA, TransB bool
	Fn             Activation
	MayRound       bool // see Rounder
}

func (k MatMul) Elem() Dtype { return k.C.Dtype }
