package model

import (
	"maps"
	"slices"
)

// A declaration is a dataset as it is written, before defaults.
type declaration struct {
	Dataset
	path    string  // of its definition in the file, if it has one
	layers  []layer // the file's cache settings for it, most specific first
	listed  bool    // true if discovery listed it
	dropped bool

	traversed       []string // the relationships that its SQL traverses
	relationshipErr error    // set if one of them cannot be resolved
}

// A layer is one cache: block of the file.
type layer struct {
	path  string
	cache Cache
}

const defaultsPath = "defaults.cache"

// declarations lists every dataset that has a definition or was discovered. A
// new kind of dataset is added here, and gets the graph, defaults and checks.
func (d *Definitions) declarations() []declaration {
	var all []declaration
	declare := func(path string, cache *Cache, dataset Dataset) {
		declared := declaration{Dataset: dataset, path: path}
		if cache != nil {
			declared.layers = []layer{{path + ".cache", *cache}}
		}
		d.resolveRelationships(&declared)
		all = append(all, declared)
	}
	for name, m := range d.Mappings {
		declare("mappings."+name, m.Cache, Dataset{
			Name: name, Kind: KindMapping, Source: m.Source, Table: m.Table, SQL: m.SQL, Where: m.Where,
			Key: m.Key, ExcludeColumns: m.ExcludeColumns, Mutability: m.Mutability, ReadOptions: m.ReadOptions, Inputs: m.DependsOn,
		})
	}
	for name, v := range d.Views {
		declare("views."+name, v.Cache, Dataset{Name: name, Kind: KindView, SQL: v.SQL, Key: v.Key, Inputs: v.Inputs})
	}
	for name, concept := range d.Concepts {
		declare("concepts."+name, concept.Cache, d.conceptDataset(name))
	}
	for name, cube := range d.Cubes {
		declare("cubes."+name, cube.Cache, Dataset{Name: name, Kind: KindCube, SQL: cube.buildSQL(), Inputs: cube.Inputs})
	}
	for _, source := range slices.Sorted(maps.Keys(d.Sources)) {
		all = append(all, d.sourceTables(source)...)
	}
	return all
}

func (d *Definitions) sourceTables(source string) []declaration {
	var tables []declaration
	for _, table := range d.Runtime.Tables[source] {
		if owner, _, _ := d.parseTableName(table.Dataset(source)); owner == source {
			tables = append(tables, d.declareTable(source, table))
		}
	}
	return tables
}

func (d *Definitions) declareTable(source string, table SourceTable) declaration {
	declared := declaration{Dataset: tableDataset(source, table), listed: true, dropped: table.Dropped}
	if !d.Sources[source].CachesAll() {
		return declared
	}
	sourceCache := d.Sources[source].Cache
	sourceLayer := layer{"sources." + source + ".cache", sourceCache.Cache}
	if key := sourceCache.findTableKey(table); key != "" {
		tableCache := sourceCache.Tables[key]
		declared.path = sourceLayer.path + ".tables." + key
		declared.Key, declared.ExcludeColumns = tableCache.Key, tableCache.ExcludeColumns
		declared.layers = []layer{{declared.path, tableCache.Cache}, sourceLayer}
	} else if sourceCache.includesTable(table) {
		declared.layers = []layer{sourceLayer}
	}
	return declared
}

// hasOwnCacheSettings reports whether the file has cache settings for this specific dataset. They
// override runtime-defined settings, which override source-wide settings and defaults.
func (x declaration) hasOwnCacheSettings() bool { return x.path != "" && len(x.layers) > 0 }

// cacheLayers returns the settings of the dataset's cache, or nil if it has none. A runtime-defined
// layer has no path.
func (d *Definitions) cacheLayers(x declaration) []layer {
	layers := x.layers
	if runtimeCache, ok := d.Runtime.Caches[x.Name]; ok && !x.hasOwnCacheSettings() {
		layers = []layer{{cache: runtimeCache}}
	}
	defaults := d.Defaults.Cache
	if defaults == nil || defaults.None || (x.Kind == KindTable && len(layers) == 0) {
		return layers
	}
	base := *defaults
	if x.Source == "" {
		base = base.withoutStrategy() // the default strategy refers to source columns
	} else if base.Schedule == Upstream {
		base.Schedule = ""
	}
	return append(slices.Clip(layers), layer{defaultsPath, base})
}

func mergeLayers(layers []layer) Cache {
	var cache Cache
	for _, l := range slices.Backward(layers) {
		cache = l.cache.MergeOver(cache)
	}
	return cache
}
