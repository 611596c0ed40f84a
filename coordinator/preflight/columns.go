package preflight

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/larder-cache/larder/activities/strategy/periods"
	"github.com/larder-cache/larder/activities/strategy/watermark"
	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/sources"
)

// A columnReference is a column that a definition depends on.
type columnReference struct {
	key  string // such as cache.watermark
	name string
	by   model.Grain
}

const watermarkKey = "cache.watermark"

func listColumnReferences(dataset model.Dataset) []columnReference {
	var references []columnReference
	for i, name := range dataset.Key {
		references = append(references, columnReference{key: fmt.Sprintf("key[%d]", i), name: name})
	}
	cache := dataset.Cache
	if cache == nil {
		return references
	}
	if cache.Watermark != "" {
		references = append(references, columnReference{key: watermarkKey, name: cache.Watermark})
	}
	for i, p := range cache.Partition {
		references = append(references, columnReference{fmt.Sprintf("cache.partition[%d].column", i), p.Column, p.By})
	}
	if cache.Split != nil {
		references = append(references, columnReference{"cache.split.column", cache.Split.Column, cache.Split.By})
	}
	return references
}

// check returns an error if the column is missing or unusable, by the rules that a run would apply.
func (n columnReference) check(schema parts.Schema) error {
	column, err := schema.Require(n.name)
	switch {
	case err != nil:
	case n.key == watermarkKey:
		_, err = watermark.NewColumn(column, time.UTC)
	case n.by != "" && n.by != model.ByValue:
		_, err = periods.NewCalendar(column, n.by, time.UTC)
	}
	return err
}

// problemListFor returns the list that receives a dataset's problems. An unchanged dataset that no
// longer matches its source gets only notes, so that it does not block other changes.
func (c *checker) problemListFor(dataset model.Dataset) *model.Problems {
	if c.changesDataset(dataset) {
		return &c.validationErrors
	}
	return &c.notes
}

// checkComputed binds each dataset that the query engine computes to the columns of its inputs. It
// skips a dataset whose inputs are unknown or invalid.
func (c *checker) checkComputed(datasets []model.Dataset) {
	unknown := func(input string) bool { return c.schemas[input].Schema == nil }
	for _, dataset := range datasets {
		if slices.ContainsFunc(dataset.Inputs, unknown) {
			continue
		}
		schema, err := query.Check(c.After, dataset.Name, func(d model.Dataset) sources.Description { return c.schemas[d.Name] })
		if err == nil {
			c.schemas[dataset.Name] = sources.Description{Schema: schema}
			c.checkColumns(dataset, c.schemas[dataset.Name])
		} else if !errors.Is(err, query.ErrNoSchema) {
			c.add(c.problemListFor(dataset), c.After.PathOf(dataset.Name, map[model.Kind]string{model.KindView: "sql"}[dataset.Kind]), "%v", err)
		}
	}
}

func (c *checker) checkColumns(dataset model.Dataset, described sources.Description) {
	report := func(problems *model.Problems, key, message string) {
		path := c.After.PathOf(dataset.Name, key)
		if c.After.IsShared(dataset.Name, path) {
			message = dataset.Name + ": " + message
		}
		c.add(problems, path, "%s", message)
	}
	runtimeOnly := c.isRuntimeOnly(dataset.Name)
	reportError := func(key, message string) {
		if runtimeOnly && !c.byCommand {
			c.noteUnloadable(dataset.Name, message)
		} else {
			report(c.problemListFor(dataset), key, message)
		}
	}
	isValid := true
	for _, reference := range listColumnReferences(dataset) {
		// A defaulted split column would duplicate the first error.
		if err := reference.check(described.Schema); err != nil && (isValid || reference.key != "cache.split.column") {
			reportError(reference.key, err.Error())
			isValid = false
		}
	}
	cache := dataset.Cache
	if cache == nil || dataset.Source == "" {
		return
	}
	if len(dataset.Key)+len(described.Key) == 0 && cache.Refresh == model.CDC {
		noKey := "needs a key, and the source has no primary key for this; declare one with `key:`"
		if runtimeOnly {
			noKey = "needs a key, and the table has no primary key; add one in the source, or write a mapping with `key:` in larder.yaml"
		}
		reportError("cache.refresh", "cdc "+noKey)
	}
	if isValid {
		for key, note := range strategyNotes(dataset, described) {
			report(&c.notes, key, note)
		}
	}
}

// strategyNotes returns, by key, warnings about what makes an incremental refresh slow or late.
func strategyNotes(dataset model.Dataset, described sources.Description) map[string]string {
	notes := map[string]string{}
	cache := dataset.Cache
	needsIndex := func(key, column string) {
		if dataset.SQL == "" && !slices.Contains(described.Indexed, column) {
			notes[key] = fmt.Sprintf("no index starts with column %q, so each refresh scans the whole table in the source", column)
		}
	}
	if timed := slices.IndexFunc(cache.Partition, func(p model.Partition) bool { return p.By != model.ByValue }); cache.Refresh == model.Partitions {
		needsIndex(fmt.Sprintf("cache.partition[%d].column", max(0, timed)), cache.Partition[max(0, timed)].Column)
	}
	if cache.Refresh != model.CDC {
		return notes
	}
	needsIndex(watermarkKey, cache.Watermark)
	if column, _ := described.Schema.Find(cache.Watermark); column.Type.Kind == parts.Timestamp && cache.Timezone == "" {
		notes["cache.timezone"] = fmt.Sprintf("column %q has no time zone, so each refresh reads its last 12 hours or more again to be safe in any zone; name the zone that it is written in", column.Name)
	}
	if _, derived := backends.QueryOf(dataset).Unfiltered(); !derived {
		notes["sql"] = "cdc cannot detect when a row stops matching this SQL, so such a row stays until a validate or a refresh compares every row"
	}
	return notes
}
