package udf

import (
	"slices"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/query/pg"
)

// These operate on valid JSON text, so json preserves its formatting and jsonb its normal form.
var jsonFunctions = []*function{
	nullableTextUDF("json_member", func(a args) (*string, error) { return findMember(a.json(0), a.text(1)), nil }),
	nullableTextUDF("json_element", func(a args) (*string, error) {
		value := a.json(0)
		if a.flag(2) && value[0] != '[' && value[0] != '{' {
			value = "[" + value + "]" // jsonb stores a scalar as a one-element array
		}
		return findElement(value, a.integer(1)), nil
	}),
	nullableTextUDF("json_path", func(a args) (*string, error) {
		value := new(a.json(0))
		for _, step := range a.texts(1) {
			if value == nil || step == nil {
				return nil, nil
			} else if index, err := strconv.Atoi(*step); err == nil && jsonType(*value) == "array" {
				value = findElement(*value, index)
			} else {
				value = findMember(*value, *step)
			}
		}
		return value, nil
	}),
	nullableTextUDF("json_text", func(a args) (*string, error) {
		if a.json(0) == "null" {
			return nil, nil
		}
		return new(pg.JSONText(a.json(0))), pg.CheckJSONEscapes(a.json(0))
	}),
	textUDF("json_type", func(a args) (string, error) { return jsonType(a.json(0)), nil }),
	listUDF("json_keys", func(a args) ([]*string, error) {
		keys, _ := pg.JSONMembers(a.json(0))
		return toPointers(keys), checkJSONType(a.json(0), "object")
	}),
	listUDF("json_values", func(a args) ([]*string, error) {
		_, values := pg.JSONMembers(a.json(0))
		return toPointers(values), checkJSONType(a.json(0), a.text(1))
	}),
	boolUDF("json_contains", func(a args) (bool, error) {
		outer, inner := a.json(0), a.json(1)
		if outer[0] == '[' && inner[0] != '[' && inner[0] != '{' {
			inner = "[" + inner + "]"
		}
		return containsJSON(outer, inner), nil
	}),
	boolUDF("json_has", func(a args) (bool, error) {
		names, all := listKeys(a.json(0)), a.flag(2)
		decides := func(key *string) bool { return key != nil && slices.Contains(names, *key) != all }
		return slices.ContainsFunc(a.texts(1), decides) != all, nil
	}),
	textUDF("json_concat", concatenate),
	textUDF("json_without", deleteKeys),
	textUDF("json_strip", func(a args) (string, error) { return stripNulls(a.json(0)), nil }),
	textUDF("json_identity", func(a args) (string, error) { return canonicalizeJSON(a.json(0)), nil }),
	textUDF("to_json", toJSON),
}

func (a args) json(i int) string { return strings.TrimSpace(a.text(i)) }

func jsonType(value string) string {
	if i := strings.IndexByte(`{["tfn`, value[0]); i >= 0 {
		return [...]string{"object", "array", "string", "boolean", "boolean", "null"}[i]
	}
	return "number"
}

func checkJSONType(value, kind string) error {
	if jsonType(value) != kind {
		return pg.Errorf(pg.InvalidParameter, "expected a JSON %s, and found a JSON %s", kind, jsonType(value))
	}
	return nil
}

func findMember(value, key string) *string {
	keys, values := pg.JSONMembers(value)
	for i, candidate := range slices.Backward(keys) {
		if candidate == key {
			return &values[i]
		}
	}
	return nil
}

func findElement(value string, index int) *string {
	_, values := pg.JSONMembers(value)
	if index < 0 {
		index += len(values)
	}
	if value[0] != '[' || index < 0 || index >= len(values) {
		return nil
	}
	return &values[index]
}

// listKeys lists an object's keys, an array's strings or a single string.
func listKeys(value string) []string {
	names, values := pg.JSONMembers(value)
	if value[0] == '"' {
		values = []string{value}
	}
	for _, element := range values {
		if value[0] != '{' && element[0] == '"' {
			names = append(names, pg.JSONText(element))
		}
	}
	return names
}

func containsJSON(outer, inner string) bool {
	keys, values := pg.JSONMembers(inner)
	switch kind := jsonType(inner); {
	case kind != jsonType(outer):
		return false
	case kind == "number":
		a, _, errA := pg.ParseNumeric(outer)
		b, _, errB := pg.ParseNumeric(inner)
		return errA == nil && errB == nil && a.Cmp(b) == 0
	case kind == "array":
		_, candidates := pg.JSONMembers(outer)
		return !slices.ContainsFunc(values, func(required string) bool {
			return !slices.ContainsFunc(candidates, func(candidate string) bool { return containsJSON(candidate, required) })
		})
	case kind == "object":
		for i, key := range keys {
			if found := findMember(outer, key); found == nil || !containsJSON(*found, values[i]) {
				return false
			}
		}
		return true
	}
	return outer == inner
}

func concatenate(a args) (string, error) {
	var keys, values []string
	objects := a.json(0)[0] == '{' && a.json(1)[0] == '{'
	for i := range 2 {
		ownKeys, ownValues := pg.JSONMembers(a.json(i))
		if !objects && a.json(i)[0] != '[' {
			ownValues = []string{a.json(i)}
		}
		keys, values = append(keys, ownKeys...), append(values, ownValues...)
	}
	return pg.JoinJSON(objects, keys, values), nil
}

func deleteKeys(a args) (string, error) {
	value := a.json(0)
	if value[0] != '{' && value[0] != '[' {
		return "", pg.Errorf(pg.InvalidParameter, "cannot delete from scalar")
	}
	keysToDelete := a.texts(1)
	return rewriteMembers(value, func(key *string, member string) string {
		if key == nil && member[0] == '"' {
			key = new(pg.JSONText(member))
		}
		if key != nil && slices.ContainsFunc(keysToDelete, func(name *string) bool { return name != nil && *name == *key }) {
			return ""
		}
		return member
	}), nil
}

func stripNulls(value string) string {
	if value[0] != '{' && value[0] != '[' {
		return value
	}
	return rewriteMembers(value, func(key *string, member string) string {
		if key != nil && member == "null" {
			return ""
		}
		return stripNulls(member)
	})
}

// canonicalizeJSON drops the trailing zeros of numbers, so that equal values have equal text.
func canonicalizeJSON(value string) string {
	switch kind := jsonType(value); {
	case kind == "object" || kind == "array":
		return rewriteMembers(value, func(_ *string, member string) string { return canonicalizeJSON(member) })
	case kind == "number" && strings.Contains(value, "."):
		return strings.TrimSuffix(strings.TrimRight(value, "0"), ".")
	}
	return value
}

// rewriteMembers replaces each member of an object or an array, and drops those that become "".
func rewriteMembers(value string, replace func(key *string, member string) string) string {
	var retainedKeys, retainedValues []string
	keys, values := pg.JSONMembers(value)
	for i, member := range values {
		var key *string
		if keys != nil {
			key = &keys[i]
		}
		if member = replace(key, member); member == "" {
			continue
		}
		if retainedValues = append(retainedValues, member); key != nil {
			retainedKeys = append(retainedKeys, *key)
		}
	}
	return pg.JoinJSON(value[0] == '{', retainedKeys, retainedValues)
}

// toJSON takes a value in its text form and its kind.
func toJSON(a args) (string, error) {
	printed, kind := a.text(0), pg.Kind(a.integer(1))
	era := ""
	if kind.IsDateOrTimestamp() && strings.HasSuffix(printed, " BC") {
		printed, era = strings.TrimSuffix(printed, " BC"), " BC"
	}
	finite := printed != "" && printed[len(printed)-1] <= '9'
	switch {
	case kind.IsNumber() && finite:
		return printed, nil
	case kind == pg.TimestampTZ && finite && printed[len(printed)-3] != ':':
		printed += ":00"
	}
	if kind == pg.Timestamp || kind == pg.TimestampTZ {
		printed = strings.Replace(printed, " ", "T", 1)
	}
	return string(pg.AppendJSONString(nil, printed+era)), nil
}
