// Package config decodes larder.yaml into model.Definitions, and describes the file as a JSON Schema.
package config

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/larder-cache/larder/model"
)

// Parse decodes and validates a larder.yaml. Relative paths in it resolve against the directory of
// file, and inputs lists the datasets that a view's SQL references. The error is Problems, with
// every validation error.
func Parse(file string, text []byte, inputs func(sql string) ([]string, error)) (*model.Definitions, error) {
	name := filepath.Base(file)
	root, problem := readYAML(text)
	if problem != nil {
		problem.File = name
		return nil, model.Problems{*problem}
	}
	decoder := newDecoder(name)
	d := &model.Definitions{Dir: filepath.Dir(file), Secrets: model.Secrets{}, Blank: root == nil}
	if root != nil {
		decoder.decode("", root, reflect.ValueOf(d).Elem())
	}
	if problems := mergeProblems(decoder.problems, d.Validate(decoder.sourceMap, inputs)); len(problems) > 0 {
		return nil, problems
	}
	return d, nil
}

// mergeProblems combines both lists, omitting the checkProblems about values that failed to decode.
func mergeProblems(decodeProblems []decodeProblem, checkProblems model.Problems) model.Problems {
	var all model.Problems
	undecodable := map[string]bool{}
	for _, p := range decodeProblems {
		undecodable[p.Path] = undecodable[p.Path] || !p.unknownKey
		all = append(all, p.Problem)
	}
	for _, p := range checkProblems {
		path := p.Path
		for path != "" && !undecodable[path] {
			path = model.ParentPath(path)
		}
		if path == "" {
			all = append(all, p)
		}
	}
	// A URL with a password may have been written under the wrong key.
	for i, p := range all {
		all[i].Path, all[i].Message = model.Redact(p.Path), model.Redact(p.Message)
	}
	if all = all.Sorted(); len(all) > model.MaxProblems {
		return append(all[:model.MaxProblems], model.Problem{Message: fmt.Sprintf("and %d more", len(all)-model.MaxProblems)})
	}
	return all
}

// ApplySettings returns c with the keys in settings overridden. Each value uses the file's
// syntax. The error is Problems.
func ApplySettings(c model.Cache, settings map[string]string) (model.Cache, error) {
	d := newDecoder("")
	block := &yaml.Node{Kind: yaml.MappingNode}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		text := strings.TrimSpace(settings[key])
		value := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
		if strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[") {
			parsed, problem := readYAML([]byte(text))
			if problem != nil {
				d.report(value, key, "%s", problem.Message)
			}
			value = cmp.Or(parsed, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"})
		}
		// MergeOver needs the previous strategy, to discard its settings if the strategy changes.
		if field, ok := cacheKeys[key]; ok && key != "refresh" {
			reflect.ValueOf(&c).Elem().FieldByIndex(field).SetZero()
		}
		block.Content = append(block.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: key}, value)
	}
	var cache model.Cache
	d.decode("", block, reflect.ValueOf(&cache).Elem())
	for i := range d.problems {
		d.problems[i].Line = 0
	}
	return cache.MergeOver(c), mergeProblems(d.problems, nil).Err()
}
