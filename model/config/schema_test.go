package config

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/larder-cache/larder/model"
)

// schemaValidator checks YAML as an editor does.
func schemaValidator(t *testing.T) func(text string) error {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(Schema()))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource(SchemaFile, document))
	schema, err := compiler.Compile(SchemaFile)
	require.NoError(t, err)
	return func(text string) error {
		var value any
		require.NoError(t, yaml.Unmarshal([]byte(text), &value), text)
		plain, err := json.Marshal(value) // converts dates to strings
		require.NoError(t, err)
		value, err = jsonschema.UnmarshalJSON(bytes.NewReader(plain))
		require.NoError(t, err)
		return schema.Validate(value)
	}
}

func TestSchemaDescribesEveryKey(t *testing.T) {
	keys := map[string]bool{}
	walkKeys(reflect.TypeFor[model.Definitions](), func(typ reflect.Type, key string) { keys[qualifyKey(typ, key)] = true })
	assert.ElementsMatch(t, slices.Collect(maps.Keys(keys)), slices.Collect(maps.Keys(keyDescriptions)), "A is the keys, and B is schema_descriptions.go")
	assert.Subset(t, keys, slices.Collect(maps.Keys(model.KeyChoices())))
}

func TestSchemaAndParserAgree(t *testing.T) {
	validate := schemaValidator(t)
	for valid, texts := range map[bool][]string{
		true: {
			"cache: none", "cache: lake", "cache: true", "cache: {}",
			"cache: {retry: 5}", "cache: {retry: none}", "cache: {retry: {interval: 90 minutes}}",
			"cache: {alert_after: 1h30m, max_staleness: never, uncache_after: 0}",
			"cache: {schedule: every 10s}", `cache: {schedule: "0 3 * * mon"}`,
			"cache: {refresh: partitions, partition: [{column: at, by: day}], window: 2w, split: month}",
			"cache: {split: {column: n, values: [007, true, x]}}",
			"    key: id", "    key: [id, 2]", "mappings:", "storage: {memory_limit: 1.5 GiB}",
			"x-anchors: [1]", "sources: {shop: 'sqlite:a.db'}", "views: {one: select 1}",
		},
		false: {
			"cache: memroy", "cache: {tier: disk}", "cache: {teir: lake}", "cache: {none: true}",
			"cache: {retry: -1}", "cache: {retry: often}", "cache: {alert_after: 5}", "cache: {alert_after: 3 months}",
			"cache: {schedule: nightly}", `cache: {schedule: "0 3 *"}`, "cache: {split: fortnight}",
			"    type: big", "    key: {a: b}", "    x-note: 1", "mapping: {}", "mappings: [a]", "dir: /tmp",
			"storage: {memory_limit: plenty}", "sources: {shop: {url: 'sqlite:a.db', live: maybe}}",
			"views: {one: {sql: select 1, inputs: [a]}}",
		},
	} {
		for _, text := range texts {
			file := wrapAsFiles(text)[0]
			assert.Equal(t, valid, len(listExampleProblems(file)) == 0, "the parser on %s: %v", text, listExampleProblems(file))
			assert.Equal(t, valid, validate(file) == nil, "the schema on %s", text)
		}
	}
}
