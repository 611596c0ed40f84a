package config

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv/manual"
)

var (
	// A block with no sources is a file fragment, and may refer to definitions that it omits.
	declaresSources    = regexp.MustCompile(`(?m)^sources:`)
	undefinedReference = regexp.MustCompile(`^no (source|dataset|job) "|^is missing; name the .*source`)
)

// loadExampleConfigs returns every config in the documentation and examples, keyed by location.
func loadExampleConfigs(t *testing.T) map[string][]string {
	t.Helper()
	configs := map[string][]string{}
	for _, page := range manual.Pages(t, "../..") {
		for _, block := range page.BlocksIn("yaml") {
			if !block.NotRun {
				configs[block.Position] = wrapAsFiles(block.Text)
			}
		}
	}
	for _, pattern := range []string{"../../examples/*/larder.yaml", "../../deploy/larder.yaml", "../../deploy/*/larder.yaml", "../../cmd/larder/demo/*.yaml"} {
		paths, err := filepath.Glob(pattern)
		require.NoError(t, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			configs[path] = []string{string(text)}
		}
	}
	require.NotEmpty(t, configs)
	return configs
}

// wrapAsFiles expands a block that has only a mapping's keys, or several caches, into complete
// files.
func wrapAsFiles(text string) []string {
	const mapping = "mappings:\n  example:\n    source: shop\n    table: example\n"
	if strings.HasPrefix(text, "    ") {
		return []string{mapping + text}
	}
	if !strings.HasPrefix(text, "cache:") {
		return []string{text}
	}
	if first, others, ok := strings.Cut(text, "\ncache:"); ok {
		return append(wrapAsFiles(first), wrapAsFiles("cache:"+others)...)
	}
	return []string{mapping + "    " + strings.ReplaceAll(text, "\n", "\n    ")}
}

func listExampleProblems(text string) model.Problems {
	_, err := Parse("/project/larder.yaml", []byte(text), func(string) ([]string, error) { return nil, nil })
	problems, _ := errors.AsType[model.Problems](err)
	return slices.DeleteFunc(problems, func(p model.Problem) bool {
		return !declaresSources.MatchString(text) && undefinedReference.MatchString(p.Message)
	})
}

func TestExampleConfigsParseAndMatchTheSchema(t *testing.T) {
	validate := schemaValidator(t)
	for where, files := range loadExampleConfigs(t) {
		for _, text := range files {
			assert.Empty(t, listExampleProblems(text), where)
			assert.NoError(t, validate(text), where)
		}
	}
}

// walkKeys visits the keys of a type and of its nested types.
func walkKeys(typ reflect.Type, visit func(typ reflect.Type, key string)) {
	switch typ.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		walkKeys(typ.Elem(), visit)
	case reflect.Struct:
		for key, field := range model.KeysOf(typ) {
			visit(typ, key)
			walkKeys(typ.FieldByIndex(field).Type, visit)
		}
	}
}

func TestEveryKeyIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	require.NoError(t, err)
	walkKeys(reflect.TypeFor[model.Definitions](), func(typ reflect.Type, key string) {
		assert.True(t, strings.Contains(string(page), "`"+key+"`"), "%s.%s", typ.Name(), key)
	})
}
