// Package seeded runs property tests with a fixed seed. RAPID_SEED or -rapid.seed overrides it.
package seeded

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

// Check is rapid.Check with a fixed seed, unless one has been given.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	rapid.Check(t, property)
}

// The default is set before flags are parsed, so -rapid.seed=0 still means a random one.
func init() {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1") // "1" always parses.
	}
}
