package csvtable

import (
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type kind int

const (
	missing kind = iota
	numeric
	figure // digits and no letters, such as a date or "$5"
	truth
	text
)

var (
	missingWords = map[string]bool{
		"": true, "na": true, "n/a": true, "#n/a": true, "nan": true, "null": true, "none": true, "?": true, "-": true,
	}
	truthWords = map[string]float64{
		"true": 1, "false": 0, "wahr": 1, "falsch": 0, "vrai": 1, "faux": 0, "verdadero": 1, "falso": 0,
	}
	typographic = strings.NewReplacer("−", "-", "’", "'", "\u00a0", " ", "\u202f", " ")
)

func isMissing(cell string) bool { return len(cell) <= 4 && missingWords[strings.ToLower(cell)] }

func kindOf(cell string) kind {
	if _, ok := number(cell, '.'); ok {
		return numeric
	} else if _, ok := number(cell, ','); ok {
		return numeric
	} else if isMissing(cell) {
		return missing
	} else if _, ok := truthWords[strings.ToLower(cell)]; ok {
		return truth
	} else if strings.ContainsFunc(cell, unicode.IsDigit) && !strings.ContainsFunc(cell, unicode.IsLetter) {
		return figure
	}
	return text
}

// number reads a finite number with the given decimal mark, and perhaps its digits in groups of three.
func number(cell string, mark byte) (float64, bool) {
	start := 0
	if cell != "" && (cell[0] == '-' || cell[0] == '+') {
		start = 1
	}
	var whole uint64
	var grouper byte
	digits, run, fraction := 0, 0, false // run is the digits since the last mark or grouper
	for i := start; i < len(cell); i++ {
		switch c := cell[i]; {
		case c-'0' <= 9:
			whole, digits, run = 10*whole+uint64(c-'0'), digits+1, run+1
		case c == mark && !fraction && (grouper == 0 || run == 3):
			fraction, run = true, 0
		case !fraction && c != mark && (c == ',' || c == '.' || c == ' ' || c == '\'') &&
			(c == grouper && run == 3 || grouper == 0 && 0 < run && run <= 3 && cell[start] != '0'):
			grouper, run = c, 0
		case (c == 'e' || c == 'E') && grouper == 0 && digits > 0:
			return parse(cell, mark, 0)
		case c >= utf8.RuneSelf && (digits > 0 || c == "−"[0]):
			if plain := typographic.Replace(cell); plain != cell {
				return number(plain, mark)
			}
			fallthrough
		default:
			return 0, false
		}
	}
	if digits == 0 || grouper != 0 && !fraction && run != 3 {
		return 0, false
	}
	if digits > 15 { // below that, both sides of the division are exact
		return parse(cell, mark, grouper)
	}
	v := float64(whole)
	if fraction {
		v /= math.Pow10(run)
	}
	if cell[0] == '-' {
		v = -v
	}
	return v, true
}

func parse(cell string, mark, grouper byte) (float64, bool) {
	if grouper != 0 {
		cell = strings.ReplaceAll(cell, string(grouper), "")
	}
	if mark == ',' {
		cell = strings.Replace(cell, ",", ".", 1)
	}
	v, err := strconv.ParseFloat(cell, 64)
	return v, err == nil && !strings.Contains(cell, "_")
}
