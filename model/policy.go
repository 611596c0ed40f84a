package model

import "time"

// A TableType is a table's role in queries.
type TableType string

// The types of table.
const (
	Dimension TableType = "dimension"
	Fact      TableType = "fact"
	Other     TableType = "other"
)

// TableTypes lists them all.
var TableTypes = []TableType{Dimension, Fact, Other}

// A Policy caches each table of one type once it has been scanned often enough.
type Policy struct {
	Scans int64 `json:"scans"`
	// Cache holds the cache settings for such a table.
	Cache Cache     `json:"cache"`
	User  string    `json:"user,omitempty"` // the user who set it; empty for the owner
	Since time.Time `json:"since"`
}

// A Creator records how and by whom a runtime-defined cache was created.
type Creator struct {
	By   Origin `json:"by"`
	User string `json:"user,omitempty"` // empty for the owner
}

// An Origin is where a cache's definition comes from.
type Origin string

// The origins.
const (
	ByFile    Origin = "file"
	ByCommand Origin = "command"
	BySQL     Origin = "sql"
	ByPolicy  Origin = "policy"
)

// CreatorOf returns the creator of a dataset's cache.
func (d *Definitions) CreatorOf(name string) Creator {
	if d.CacheDeclaredAt(name) != "" {
		return Creator{By: ByFile}
	}
	if creator, ok := d.Runtime.Creators[name]; ok {
		return creator
	}
	return Creator{By: ByCommand}
}

// CheckPolicy returns, as Problems, the table-independent validation errors of a policy's cache.
func (d *Definitions) CheckPolicy(cache Cache) error {
	// The database tier is by default in each table's own source, which is not known yet.
	if cache.Tier == Database && cache.Database == "" {
		cache.Tier = Memory
	}
	c, complete := &checker{Definitions: d}, cache.applyDefaults(Dataset{Source: "*"}, d.Storage)
	c.checkCache(&node{declaration: declaration{Dataset: Dataset{Source: "*", Cache: &complete}, layers: []layer{{cache: cache}}}})
	return c.problems.Err()
}
