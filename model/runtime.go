package model

import (
	"encoding/json"
	"fmt"
	"maps"
	"time"
)

// RuntimeDefinitions holds the definitions created by commands and by discovery. Applying a file
// does not change those created by commands.
type RuntimeDefinitions struct {
	Sources  map[string]Source  `json:"sources,omitempty"`  // by `cache --source`
	Mappings map[string]Mapping `json:"mappings,omitempty"` // by `cache --source`
	Caches   map[string]Cache   `json:"caches,omitempty"`   // by dataset
	Creators map[string]Creator `json:"makers,omitempty"`   // of Caches
	Jobs     map[string]Job     `json:"jobs,omitempty"`     // by the console

	// Policies cache tables by their type.
	Policies map[TableType]Policy `json:"policies,omitempty"`
	// ResultGeneration changes when the result cache is cleared. No server uses a result from
	// another generation.
	ResultGeneration string `json:"result_era,omitempty"`
	// SourcesAdoptedAt is the time of the last `apply --adopt`. A cache that has not been refreshed
	// since accepts a source with a new identity.
	SourcesAdoptedAt time.Time `json:"sources_adopted_at,omitzero"`

	// Tables are each source's tables, as last listed.
	Tables map[string][]SourceTable `json:"tables,omitempty"`
	// Expiries are the expiry timers of the caches that have uncache_after.
	Expiries map[string]Expiry `json:"expiries,omitempty"`
	// Retired are sources that were removed from the file but still store database tier tables.
	Retired map[string]Source `json:"retired,omitempty"`
}

// A SourceTable is a table that discovery found.
type SourceTable struct {
	Schema  string `json:"schema,omitempty"`
	Name    string `json:"name"`
	Default bool   `json:"default,omitempty"` // in the default schema, so it needs no qualifier
	View    bool   `json:"view,omitempty"`
	Dropped bool   `json:"dropped,omitempty"` // dropped from the source, but still materialized
}

// An Expiry measures a cache's uncache_after from the time it was set.
type Expiry struct {
	Since time.Time `json:"since"`
	After Duration  `json:"after"`
	Done  bool      `json:"done,omitempty"`
}

// At is when the cache is uncached.
func (e Expiry) At() time.Time { return e.Since.Add(time.Duration(e.After)) }

// Clone returns a copy whose maps are non-nil and can be modified.
func (m RuntimeDefinitions) Clone() RuntimeDefinitions {
	return RuntimeDefinitions{
		Sources:  cloneMap(m.Sources),
		Mappings: cloneMap(m.Mappings),
		Caches:   cloneMap(m.Caches),
		Creators: cloneMap(m.Creators),
		Policies: cloneMap(m.Policies),
		Jobs:     cloneMap(m.Jobs),
		Tables:   cloneMap(m.Tables),
		Expiries: cloneMap(m.Expiries),
		Retired:  cloneMap(m.Retired),

		ResultGeneration: m.ResultGeneration,
		SourcesAdoptedAt: m.SourcesAdoptedAt,
	}
}

func cloneMap[K comparable, V any](m map[K]V) map[K]V {
	clone := make(map[K]V, len(m))
	maps.Copy(clone, m)
	return clone
}

// WithRuntime returns the file's definitions merged with the runtime-defined ones. If both use a
// name, the file takes precedence.
func (d *Definitions) WithRuntime(runtime RuntimeDefinitions) (*Definitions, error) {
	text, err := json.Marshal(d)
	if err != nil {
		return nil, fmt.Errorf("copy definitions: %w", err)
	}
	merged := &Definitions{Runtime: runtime, sourceMap: d.sourceMap}
	if err := json.Unmarshal(text, merged); err != nil {
		return nil, fmt.Errorf("copy definitions: %w", err)
	}
	sources := cloneMap(runtime.Sources)
	maps.Copy(sources, merged.Sources)
	merged.Sources, merged.Mappings = sources, cloneMap(merged.Mappings)
	jobs := cloneMap(runtime.Jobs)
	maps.Copy(jobs, merged.Jobs)
	merged.Jobs = jobs
	for name, mapping := range runtime.Mappings {
		_, hasSource := sources[mapping.Source]
		if _, err := d.Dataset(name); err != nil && hasSource {
			merged.Mappings[name] = mapping
		}
	}
	return merged, nil
}
