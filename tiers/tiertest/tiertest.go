// Package tiertest is the conformance suite that every tier passes.
package tiertest

import (
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/tiers"
)

// Env holds the dependencies of a tier under test.
type Env struct {
	Serving, Files *engine.Engine
	// Dir is a directory, not yet created, that Serving may read.
	Dir string
}

// An Opener creates empty storage and returns a function that opens a tier on it. Calling that
// function again simulates a restart.
type Opener[T testing.TB] func(t T, e Env) func() (tiers.Tier, error)

// suite has the tests as its methods.
type suite struct{}

// A Limit is a class of values that a tier rejects and other tiers store.
type Limit string

// NoSpecialFloats is the limit of a tier that cannot store NaN or infinity, and may reject -0.
const NoSpecialFloats Limit = "no special floats"

// Run runs every test, each on separate storage.
func Run(t *testing.T, open Opener[*testing.T], limits ...Limit) {
	tests := reflect.ValueOf(suite{})
	for i := range tests.NumMethod() {
		t.Run(tests.Type().Method(i).Name, func(t *testing.T) {
			f := New(t, open)
			f.limits = limits
			tests.Method(i).Call([]reflect.Value{reflect.ValueOf(f)})
		})
	}
}

// New opens engines and a tier that are valid until the test ends.
func New[T testing.TB](t T, open Opener[T]) *Fixture {
	return NewWithConfig(t, engine.Config{}, open)
}

// NewWithConfig is New with a configuration for the serving engine.
func NewWithConfig[T testing.TB](t T, config engine.Config, open Opener[T]) *Fixture {
	root := t.TempDir()
	f := &Fixture{TB: t, Env: Env{Dir: filepath.Join(root, "storage")}, staging: filepath.Join(root, "staging")}
	if config.File == "" {
		config.File = filepath.Join(root, "memory.duckdb")
	}
	config.TempDir, config.CacheDir = filepath.Join(root, "tmp"), filepath.Join(root, "read-cache")
	config.ReadableDirs = []string{f.Dir, f.staging}
	registerEngine := func(e *engine.Engine, err error) *engine.Engine {
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, e.Close()) })
		return e
	}
	f.Serving = registerEngine(engine.OpenServing(config))
	f.Files = registerEngine(engine.OpenFiles(engine.Config{TempDir: config.TempDir, CacheDir: config.CacheDir + "-files"}))
	f.reopen = open(t, f.Env)
	f.Restart()
	return f
}

// ParseRows parses rows in the format "1,a 2,b".
func ParseRows(text string) [][]string {
	var rows [][]string
	for _, row := range strings.Fields(text) {
		rows = append(rows, strings.Split(row, ","))
	}
	return rows
}
