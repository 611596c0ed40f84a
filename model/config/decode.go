package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/larder-cache/larder/internal/suggest"
	"github.com/larder-cache/larder/model"
)

// A decoder fills definitions from YAML. Unlike the library's, it continues after an error and
// records the line of each path. Keys come from model.KeysOf, so a new key or section needs only
// its field.
type decoder struct {
	sourceMap *model.SourceMap
	problems  []decodeProblem
	fields    map[reflect.Type]map[string][]int
}

type decodeProblem struct {
	model.Problem
	// unknownKey marks a problem with one key, which leaves the value at Path usable.
	unknownKey bool
}

func newDecoder(file string) *decoder {
	return &decoder{sourceMap: &model.SourceMap{File: file, Lines: map[string]int{}, EntryIndexes: map[string]int{}}, fields: map[reflect.Type]map[string][]int{}}
}

func (d *decoder) report(node *yaml.Node, path, format string, args ...any) {
	problem := model.Problem{File: d.sourceMap.File, Line: node.Line, Path: path, Message: fmt.Sprintf(format, args...)}
	d.problems = append(d.problems, decodeProblem{Problem: problem})
}

func (d *decoder) decode(path string, n *yaml.Node, target reflect.Value) {
	n = unalias(n)
	if isNull(n) {
		if target.Kind() == reflect.Pointer && strings.HasSuffix(path, ".cache") {
			d.report(n, path, "is empty; write {} for the default settings, or none")
		}
		return
	}
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	if retry, ok := target.Addr().Interface().(*model.Retry); ok {
		*retry = model.DefaultRetry()
	}
	switch {
	case target.Kind() == reflect.Slice:
		for i, item := range asList(n) {
			element := reflect.New(target.Type().Elem()).Elem()
			itemPath := fmt.Sprintf("%s[%d]", path, i)
			d.sourceMap.Lines[itemPath] = item.Line
			if isNull(unalias(item)) {
				d.report(item, itemPath, "is empty")
			}
			d.decode(itemPath, item, element)
			target.Set(reflect.Append(target, element))
		}
	case n.Kind == yaml.ScalarNode:
		if err := model.SetScalar(target, n.Value); err != nil {
			d.report(n, path, "%v", err)
		}
	case n.Kind == yaml.MappingNode && target.Kind() == reflect.Struct:
		d.decodeStruct(path, n, target)
	case n.Kind == yaml.MappingNode && target.Kind() == reflect.Map:
		target.Set(reflect.MakeMap(target.Type()))
		for i, e := range d.entries(path, n) {
			element := reflect.New(target.Type().Elem()).Elem()
			d.sourceMap.EntryIndexes[model.JoinPath(path, e.key.Value)] = i
			d.sourceMap.Lines[model.JoinPath(path, e.key.Value)] = e.key.Line
			d.decode(model.JoinPath(path, e.key.Value), e.value, element)
			target.SetMapIndex(reflect.ValueOf(e.key.Value), element)
		}
	default:
		d.report(n, path, "%v", model.NewTypeMismatchError(target))
	}
}

func (d *decoder) decodeStruct(path string, n *yaml.Node, target reflect.Value) {
	fields := d.fieldsOf(target.Type())
	for _, e := range d.entries(path, n) {
		key := e.key.Value
		if index, ok := fields[key]; ok {
			d.sourceMap.Lines[model.JoinPath(path, key)] = e.key.Line
			d.decode(model.JoinPath(path, key), e.value, target.FieldByIndex(index))
		} else if path != "" || !strings.HasPrefix(key, "x-") { // x- keys define anchors
			d.reportUnknownKey(path, e, target, n.Style == yaml.FlowStyle)
		}
	}
}

func (d *decoder) reportUnknownKey(path string, e entry, target reflect.Value, inBraces bool) {
	key := e.key.Value
	fields := d.fieldsOf(target.Type())
	choices := slices.Sorted(maps.Keys(fields))
	suggestion := suggest.FindClosest(key, choices)
	switch {
	case inBraces && isNull(e.value) && suggestion == "":
		// The key is not quoted: it may be the end of a password.
		d.report(e.key, path, "a key here has no value; put a space after each colon, and quotes around a value with a comma")
	case suggestion == "":
		d.report(e.key, path, "unknown key %q; the keys here are %s", key, strings.Join(choices, ", "))
		d.problems[len(d.problems)-1].unknownKey = true
	default:
		d.report(e.key, path, "unknown key %q%s", key, suggest.DidYouMean(key, choices))
		d.problems[len(d.problems)-1].unknownKey = true
		// Decoding the value under the suggested key prevents one typo from causing further errors.
		if field := target.FieldByIndex(fields[suggestion]); field.IsZero() {
			reported := len(d.problems)
			d.sourceMap.Lines[model.JoinPath(path, suggestion)] = e.key.Line
			d.decode(model.JoinPath(path, suggestion), e.value, field)
			d.problems = d.problems[:reported]
		}
	}
}

func (d *decoder) fieldsOf(t reflect.Type) map[string][]int {
	if d.fields[t] == nil {
		d.fields[t] = model.KeysOf(t)
	}
	return d.fields[t]
}
