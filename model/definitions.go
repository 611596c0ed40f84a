// Package model holds larder's definitions, their validation and their
// dependency graph, and the records of runs and jobs. It does no I/O.
package model

import "sync"

// Definitions is everything that larder.yaml declares. It must not be changed
// once one of its methods has been called.
type Definitions struct {
	Storage  Storage            `json:"storage,omitzero"`
	Queries  Queries            `json:"queries,omitzero"`
	Results  Results            `json:"results,omitzero"`
	Defaults Defaults           `json:"defaults,omitzero"`
	Sources  map[string]Source  `json:"sources,omitempty"`
	Mappings map[string]Mapping `json:"mappings,omitempty"`
	Views    map[string]View    `json:"views,omitempty"`
	Concepts map[string]Concept `json:"concepts,omitempty"`
	Cubes    map[string]Cube    `json:"cubes,omitempty"`
	Jobs     map[string]Job     `json:"jobs,omitempty"`
	Roles    map[string]Role    `json:"roles,omitempty"`
	Users    map[string]User    `json:"users,omitempty"`

	// Dir is the file's directory, for resolving relative paths that come from ${NAME}.
	Dir string `json:"dir,omitempty" yaml:"-"`
	// Secrets are the passwords that Parse extracted from URLs.
	Secrets Secrets `json:"-"`
	// Runtime holds the definitions added by commands and discovery; see WithRuntime.
	Runtime RuntimeDefinitions `json:"-"`
	// Blank is true if the file contains only comments, not even {}.
	Blank bool `json:"-"`

	sourceMap *SourceMap
	once      sync.Once
	indexed   *index
}

// Storage configures where the tiers store their data.
type Storage struct {
	Lake           string   `json:"lake,omitempty"`
	SSD            string   `json:"ssd,omitempty"`
	MemoryLimit    Size     `json:"memory_limit,omitempty"`
	SpillLimit     Size     `json:"spill_limit,omitempty"`
	Format         Format   `json:"format,omitempty"`
	IcebergCatalog string   `json:"iceberg_catalog,omitempty"`
	KeepVersions   Duration `json:"keep_versions,omitempty"`
}

// Queries holds the limits of queries.
type Queries struct {
	Timeout Duration `json:"timeout,omitempty"`
}

// Defaults apply to every dataset that does not override them.
type Defaults struct {
	Cache *Cache `json:"cache,omitempty"`
}

// A Source is a system that holds data.
type Source struct {
	URL            string       `json:"url"` // with ${NAME} left as written
	MaxConnections int          `json:"max_connections,omitempty"`
	Queue          string       `json:"queue,omitempty"` // of the workers that can reach it
	Live           *bool        `json:"live,omitempty"`
	Cache          *SourceCache `json:"cache,omitempty"`

	// ResultTTL is how long the result of a live query of the source may be reused.
	ResultTTL   Duration `json:"result_ttl,omitempty"`
	ResultCache *bool    `json:"result_cache,omitempty"`

	// Spark names the source that reads a jdbc: URL, and Driver the class that it uses.
	Spark  string `json:"spark,omitempty"`
	Driver string `json:"driver,omitempty"`
}

// A SourceCache caches a whole database.
type SourceCache struct {
	Cache
	Include []string              `json:"include,omitempty"`
	Exclude []string              `json:"exclude,omitempty"`
	Schemas []string              `json:"schemas,omitempty"`
	Tables  map[string]TableCache `json:"tables,omitempty"`
}

// A TableCache overrides a SourceCache for one table.
type TableCache struct {
	Cache
	Key            []string `json:"key,omitempty"`
	ExcludeColumns []string `json:"exclude_columns,omitempty"`
}

// A Mapping names a table or a query of one source.
type Mapping struct {
	Source         string     `json:"source"`
	Table          string     `json:"table,omitempty"`
	SQL            string     `json:"sql,omitempty"`
	Key            []string   `json:"key,omitempty"`
	Where          string     `json:"where,omitempty"`
	ExcludeColumns []string   `json:"exclude_columns,omitempty"`
	Type           string     `json:"type,omitempty"`
	Mutability     Mutability `json:"mutability,omitempty"`
	Cache          *Cache     `json:"cache,omitempty"`

	Relationships map[string]Relationship `json:"relationships,omitempty"`
	ReadOptions
}

// Mutability declares how a mapping's rows may change.
type Mutability string

// The mutabilities. The default is Mutable.
const (
	Mutable    Mutability = "mutable"
	AppendOnly Mutability = "append_only"
	Immutable  Mutability = "immutable"
)

// A View is SQL over other datasets.
type View struct {
	SQL   string   `json:"sql"`
	Key   []string `json:"key,omitempty"`
	Cache *Cache   `json:"cache,omitempty"`

	Relationships map[string]Relationship `json:"relationships,omitempty"`

	// Inputs are the datasets that SQL reads. They are derived, never declared.
	Inputs []string `json:"inputs,omitempty" yaml:"-"`
}

// A Job is a named graph of runs.
type Job struct {
	Schedule Schedule `json:"schedule,omitempty"`
	Timezone string   `json:"timezone,omitempty"`
	Pool     int      `json:"pool,omitempty"`
	Timeout  Duration `json:"timeout,omitempty"`
	Full     bool     `json:"full,omitempty"`
	Snapshot string   `json:"snapshot,omitempty"` // "shared", or empty
	Retry    *Retry   `json:"retry,omitempty"`
	After    []string `json:"after,omitempty"`
	Refresh  []string `json:"refresh,omitempty"`
	Validate []string `json:"validate,omitempty"`
}
