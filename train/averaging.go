package train

import (
	"fmt"

	"github.com/nn/nn/internal/fail"
)

// Averaging is how a metric combines its classes or labels. The names are scikit-learn's.
type Averaging struct {
	way   averagingWay
	class int
}

type averagingWay int

const (
	macro averagingWay = iota
	micro
	bySupport
	oneClass
)

// Macro takes the mean of the classes' scores. It is the default.
func Macro() Averaging { return Averaging{} }

// Micro pools all classes into one score. The metric's name starts with "micro ".
func Micro() Averaging { return Averaging{way: micro} }

// Weighted weighs each class's score by how often it is the target. The metric's name starts with "weighted ".
func Weighted() Averaging { return Averaging{way: bySupport} }

// OfClass takes the score of one class or label. The metric's name ends with " of class 3" for 3.
func OfClass(class int) Averaging { return Averaging{oneClass, class} }

func lastAveraging(given []Averaging) Averaging {
	if len(given) == 0 {
		return Macro()
	}
	return given[len(given)-1]
}

func (a Averaging) name(metric string) string {
	switch a.way {
	case micro:
		return "micro " + metric
	case bySupport:
		return "weighted " + metric
	case oneClass:
		return fmt.Sprint(metric, " of class ", a.class)
	default:
		return metric
	}
}

func (a Averaging) check(classes int) {
	if a.way == oneClass && (a.class < 0 || a.class >= classes) {
		fail.Index.With("it is about class %d, but the output has %d classes or labels", a.class, classes)
	}
}

// weight returns how much a class counts, given how often it is the target.
func (a Averaging) weight(class int, support float64) float64 {
	switch {
	case a.way == bySupport:
		return support
	case a.way == oneClass && class != a.class:
		return 0
	}
	return 1
}
