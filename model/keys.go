package model

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// KeysOf returns the field index of each key of the struct type t. The keys are the fields' JSON
// names, except those tagged yaml:"-".
func KeysOf(t reflect.Type) map[string][]int {
	keys := map[string][]int{}
	for _, field := range reflect.VisibleFields(t) {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if key != "" && key != "-" && field.Tag.Get("yaml") != "-" {
			keys[key] = field.Index
		}
	}
	return keys
}

// NewTypeMismatchError describes the kind of value that target expects.
func NewTypeMismatchError(target reflect.Value) error {
	switch target.Kind() {
	case reflect.Struct:
		return fmt.Errorf("takes keys with values: %s", strings.Join(slices.Sorted(maps.Keys(KeysOf(target.Type()))), ", "))
	case reflect.Map:
		return errExpectedMap
	default:
		return errExpectedScalar
	}
}

// Choices returns the values of the enumerated type t, or nil for any other type.
func Choices(t reflect.Type) []string { return slices.Clone(choices[t]) }

// KeyChoices returns the valid values of the plain string keys that have a fixed set of them,
// indexed by type and key, as in Job.snapshot.
func KeyChoices() map[string][]string { return maps.Clone(keyChoices) }

// DurationUnits returns the units that ParseDuration accepts, sorted.
func DurationUnits() []string { return slices.Sorted(maps.Keys(durationUnits)) }
