// Package engine runs DuckDB: one locked-down instance that serves queries and
// holds the memory tier, and one for work on files.
package engine

import "github.com/larder-cache/larder/parts"

// A Relation is rows that SQL can read.
type Relation struct {
	// SQL can follow FROM and take an alias: a table, a function or a subquery.
	SQL    string
	Schema parts.Schema
	// Close releases the underlying files. It is never nil.
	Close func()
}
