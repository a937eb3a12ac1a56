package nn

import (
	"cmp"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/nn/nn/internal/array"
)

// ParamsOf lists the parameters in the exported fields of a struct: each *Param, each
// layer, and slices and arrays of them. It passes over nil ones.
//
// A field is named in snake case, so OutProj gives "out_proj.weight", or by a tag such as
// `nn:"fc1"`. The tag `nn:"-"` leaves a field out.
func ParamsOf(layer any) []NamedParam {
	v := reflect.Indirect(reflect.ValueOf(layer))
	if v.Kind() != reflect.Struct {
		return nil
	}
	all := []NamedParam{}
	for field, value := range v.Fields() {
		if name := cmp.Or(field.Tag.Get("nn"), snakeCase(field.Name)); field.IsExported() && name != "-" {
			all = append(all, Prefixed(name, paramsIn(value))...)
		}
	}
	return all
}

// hasParams is a layer or a network.
type hasParams interface{ Params() []NamedParam }

func paramsIn(v reflect.Value) []NamedParam {
	if v.Kind() == reflect.Struct && v.CanAddr() {
		v = v.Addr()
	}
	if array.IsNil(v.Interface()) {
		return nil
	}
	switch part := v.Interface().(type) {
	case *Param:
		return []NamedParam{{Param: part}}
	case hasParams:
		return part.Params()
	}
	var all []NamedParam
	if v.Kind() == reflect.Slice || v.Kind() == reflect.Array {
		for i := range v.Len() {
			all = append(all, Prefixed(strconv.Itoa(i), paramsIn(v.Index(i)))...)
		}
	}
	return all
}

// Prefixed returns params with prefix and a dot before each name.
func Prefixed(prefix string, params []NamedParam) []NamedParam {
	named := make([]NamedParam, len(params))
	for i, p := range params {
		named[i] = NamedParam{strings.TrimSuffix(prefix+"."+p.Name, "."), p.Param}
	}
	return named
}

var (
	wordStart    = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	afterAcronym = regexp.MustCompile(`([A-Z])([A-Z][a-z])`)
)

func snakeCase(name string) string {
	return strings.ToLower(afterAcronym.ReplaceAllString(wordStart.ReplaceAllString(name, "${1}_$2"), "${1}_$2"))
}
