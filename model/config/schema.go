package config

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/larder-cache/larder/model"
)

// SchemaFile is the name that init and the packages give to the JSON Schema.
const SchemaFile = "larder.schema.json"

// A jsonSchema is the part of JSON Schema's draft 7, which every editor reads, that
// describes larder.yaml.
type jsonSchema struct {
	Dialect     string `json:"$schema,omitempty"`
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`

	Ref   string        `json:"$ref,omitempty"`
	AllOf []*jsonSchema `json:"allOf,omitempty"`
	AnyOf []*jsonSchema `json:"anyOf,omitempty"`

	Type     []string    `json:"type,omitempty"`
	Enum     []string    `json:"enum,omitempty"`
	Pattern  string      `json:"pattern,omitempty"`
	Minimum  *int        `json:"minimum,omitempty"`
	Maximum  *int        `json:"maximum,omitempty"`
	Examples []string    `json:"examples,omitempty"`
	Items    *jsonSchema `json:"items,omitempty"`

	Properties        map[string]*jsonSchema `json:"properties,omitempty"`
	PatternProperties map[string]*jsonSchema `json:"patternProperties,omitempty"`
	// AdditionalProperties is false, or the schema of the keys that Properties does not name.
	AdditionalProperties any `json:"additionalProperties,omitempty"`

	Definitions map[string]*jsonSchema `json:"definitions,omitempty"`
}

// Schema returns the JSON Schema of larder.yaml. It is derived from the types that Parse fills, and
// covers their keys and values but not the constraints between them.
func Schema() []byte {
	definitions := schemaDefinitions{}
	root := definitions.buildObjectSchema(reflect.TypeFor[model.Definitions]())
	root.Dialect, root.Title = "http://json-schema.org/draft-07/schema#", "larder.yaml"
	root.Description = "The sources, datasets, caches, jobs and users of a larder."
	root.PatternProperties = map[string]*jsonSchema{"^x-": {Description: "Ignored, so that it can hold anchors."}}
	root.Definitions = definitions
	text, _ := json.MarshalIndent(root, "", "  ") // A jsonSchema is always serializable.
	return append(text, '\n')
}

// schemaDefinitions holds the schema of each struct, by type name.
type schemaDefinitions map[string]*jsonSchema

// buildSchema returns the schema of t. It mirrors decoder.decode.
func (b schemaDefinitions) buildSchema(t reflect.Type) *jsonSchema {
	switch t.Kind() {
	case reflect.Pointer:
		return b.buildSchema(t.Elem())
	case reflect.Slice:
		return anyOf(&jsonSchema{Type: []string{"array"}, Items: b.buildSchema(t.Elem())}, b.buildSchema(t.Elem()))
	case reflect.Map:
		element := b.buildSchema(t.Elem())
		if element.Type != nil && !slices.Contains(element.Type, "null") {
			element.Type = append(element.Type, "null")
		}
		return &jsonSchema{Type: []string{"object", "null"}, AdditionalProperties: element}
	case reflect.Struct:
		if b[t.Name()] == nil {
			b[t.Name()] = b.buildObjectSchema(t)
			if short, ok := reflect.New(t).Interface().(model.Shorthand); ok {
				b[t.Name()] = anyOf(b[t.Name()], shorthandSchema(short))
			}
		}
		return &jsonSchema{Ref: "#/definitions/" + t.Name()}
	}
	return scalarSchema(t)
}

func (b schemaDefinitions) buildObjectSchema(t reflect.Type) *jsonSchema {
	object := &jsonSchema{Type: []string{"object", "null"}, Properties: map[string]*jsonSchema{}, AdditionalProperties: false}
	for key, index := range model.KeysOf(t) {
		name := qualifyKey(t, key)
		property := b.buildSchema(t.FieldByIndex(index).Type)
		if words := model.KeyChoices()[name]; words != nil {
			property = &jsonSchema{Enum: words}
		} else if property.Ref != "" {
			property = &jsonSchema{AllOf: []*jsonSchema{property}} // Draft 7 ignores the siblings of a $ref.
		}
		property.Description = keyDescriptions[name]
		object.Properties[key] = property
	}
	return object
}

// qualifyKey prefixes key with the struct that declares it, as in Cache.tier.
func qualifyKey(t reflect.Type, key string) string {
	index := model.KeysOf(t)[key]
	if len(index) > 1 {
		t = t.FieldByIndex(index[:len(index)-1]).Type
	}
	return t.Name() + "." + key
}

// scalarSchema mirrors model.SetScalar.
func scalarSchema(t reflect.Type) *jsonSchema {
	switch t {
	case reflect.TypeFor[model.Duration]():
		units := strings.Join(model.DurationUnits(), "|")
		return &jsonSchema{
			Type: []string{"string", "integer"}, Minimum: new(0), Maximum: new(0),
			Pattern:  `^(0|never|none|(\d+(\.\d+)?\s*(` + units + `)\s*)+)$`,
			Examples: []string{"30s", "5m", "1h", "7d"},
		}
	case reflect.TypeFor[model.Size]():
		return &jsonSchema{Type: []string{"string", "integer"}, Pattern: `^[\d.,]+\s*[A-Za-z]*$`, Examples: []string{"512MB", "8GiB"}}
	case reflect.TypeFor[model.Schedule]():
		words := model.ScheduleKeywords()
		return &jsonSchema{
			Type: []string{"string"}, Pattern: `^(` + strings.Join(words, "|") + `|every\s+\S.*|\S+(\s+\S+){4})$`,
			Examples: append(words, "every 5m", "0 3 * * *"),
		}
	}
	switch {
	case model.Choices(t) != nil:
		return &jsonSchema{Enum: model.Choices(t)}
	case t.Kind() == reflect.Bool:
		return &jsonSchema{Type: []string{"boolean"}}
	case t.Kind() == reflect.Int:
		return &jsonSchema{Type: []string{"integer"}, Minimum: new(0)}
	}
	// A string is read verbatim, whatever type YAML infers.
	return &jsonSchema{Type: []string{"string", "number", "boolean"}}
}

// shorthandSchema describes the scalar shorthand of a block.
func shorthandSchema(block model.Shorthand) *jsonSchema {
	switch block.(type) {
	case *model.Cache, *model.SourceCache, *model.TableCache:
		return anyOf(&jsonSchema{Enum: model.CacheKeywords()}, scalarSchema(reflect.TypeFor[bool]()))
	case *model.Split:
		return scalarSchema(reflect.TypeFor[model.Grain]())
	case *model.Retry:
		return anyOf(scalarSchema(reflect.TypeFor[int]()), &jsonSchema{Enum: []string{"none"}})
	}
	return &jsonSchema{Type: []string{"string"}}
}

func anyOf(forms ...*jsonSchema) *jsonSchema { return &jsonSchema{AnyOf: forms} }

var cacheKeys = model.KeysOf(reflect.TypeFor[model.Cache]())

// CacheKeys returns the keys of a cache, each with its description.
func CacheKeys() map[string]string {
	descriptions := map[string]string{}
	for key := range cacheKeys {
		descriptions[key] = keyDescriptions["Cache."+key]
	}
	return descriptions
}

// CacheChoices returns the values of a cache's key, if it has a fixed set of them.
func CacheChoices(key string) []string {
	field, ok := cacheKeys[key]
	if !ok {
		return nil
	}
	return model.Choices(reflect.TypeFor[model.Cache]().FieldByIndex(field).Type)
}
