package model

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // a zone means the same on every machine, also one with no zone files
)

const (
	maxPartCount = 10_000
	maxRetries   = 1000
)

var cacheKeys = KeysOf(reflect.TypeFor[Cache]())

// CheckCache returns the validation errors of a dataset's cache, as Problems. It is for
// runtime-defined caches; Parse checks those of the file.
func (d *Definitions) CheckCache(name string) error {
	c := &checker{Definitions: d}
	if n := d.index().nodes[name]; n != nil {
		c.checkCache(n)
		for _, reader := range findReachable(n, readersOf, func(*node) bool { return true }) {
			c.checkSingleNode(reader)
		}
	}
	return c.problems.Err()
}

// pathOf returns the path of a cache setting, such as split.by, in the layer that sets it.
func (n *node) pathOf(setting string) string {
	if len(n.layers) == 0 {
		return JoinPath(n.path, "cache."+setting)
	}
	key := setting[:strings.IndexAny(setting+".", ".[")]
	sets := func(l layer) bool { return !reflect.ValueOf(l.cache).FieldByIndex(cacheKeys[key]).IsZero() }
	return JoinPath(n.layers[max(0, slices.IndexFunc(n.layers, sets))].path, setting)
}

func (c *checker) checkCaches() {
	for _, n := range c.index().order {
		if c.CacheDeclaredAt(n.Name) != "" {
			c.checkCache(n)
		}
		c.checkSingleNode(n)
	}
	for name, source := range c.Sources {
		if source.Queue != "" {
			c.reportErr("sources."+name+".queue", CheckFleetName(source.Queue))
		}
		if source.CachesAll() {
			c.checkWholeSource(name, source.Cache)
		}
	}
	if defaults := c.Defaults.Cache; defaults != nil {
		c.checkZone(defaultsPath+".timezone", defaults.Timezone)
	}
}

// checkWholeSource checks the settings of a whole-database cache before the source's tables are
// known.
func (c *checker) checkWholeSource(source string, sourceCache *SourceCache) {
	checkTable := func(declared declaration) {
		n := &node{declaration: declared}
		c.completeNode(n)
		c.checkKey(declared)
		c.checkCache(n)
	}
	checkTable(declaration{
		Dataset: tableDataset(source, SourceTable{}),
		layers:  []layer{{"sources." + source + ".cache", sourceCache.Cache}},
	})
	for name := range sourceCache.Tables {
		checkTable(c.declareTable(source, SourceTable{Name: name}))
	}
}

func (c *checker) checkCache(n *node) {
	if n.forbiddenBy != "" && len(n.layers) > 0 && !n.layers[0].cache.None && n.layers[0].path != defaultsPath {
		c.report(n.layers[0].path, "source %s has `cache: none`, so nothing that reads it can be cached", n.forbiddenBy)
	}
	if n.Cache == nil {
		return
	}
	c.checkTier(n)
	c.checkNode(n)
	c.checkStrategy(n)
	c.checkPartitions(n)
	if n.Cache.Split != nil {
		c.checkSplit(n, *n.Cache.Split)
	}
	c.checkZone(n.pathOf("timezone"), n.Cache.Timezone)
	c.checkRetry(n.pathOf("retry"), n.Cache.Retry)
	if n.Cache.Schedule == Upstream && n.Source != "" && len(n.Inputs) == 0 {
		c.report(n.pathOf("schedule"), "upstream follows a view's inputs, and this reads a source; give it a time, or none")
	}
	if n.Cache.Validate == Upstream {
		c.report(n.pathOf("validate"), "takes a timed schedule or none")
	}
}

func (c *checker) checkTier(n *node) {
	cache := n.Cache
	c.checkRange(n.pathOf("part_count"), cache.PartCount, maxPartCount)
	if !isValidEnum(cache.Tier) {
		return
	}
	for key, set := range map[string]bool{"format": cache.Format != "", "part_count": cache.PartCount > 0} {
		if set && !cache.Tier.HoldsFiles() {
			c.report(n.pathOf(key), "applies to the lake and ssd tiers, and this cache is in %s", cache.Tier)
		}
	}
	path := n.pathOf("database")
	switch {
	case cache.Tier != Database && cache.Database != "":
		c.report(path, "applies to the database tier, and this cache is in %s", cache.Tier)
	case cache.Tier != Database:
	case cache.Database == "":
		c.report(path, "is missing; name the PostgreSQL or MySQL source that is to hold the table")
	case cache.Database != n.Source && !c.checkSource(path, cache.Database):
	default:
		if scheme := SourceKind(c.Sources[cache.Database].URL); scheme != "" && scheme != SchemePostgres && scheme != SchemeMySQL {
			c.report(path, "the database tier needs a PostgreSQL or MySQL source, and %s is %s; name one here, or choose another tier", cache.Database, scheme)
		}
	}
}

func (c *checker) checkStrategy(n *node) {
	cache, explicit := n.Cache, mergeLayers(n.layers)
	if !isValidEnum(cache.Refresh) {
		return
	}
	c.checkNotExcluded(n.pathOf("watermark"), cache.Watermark, n.Dataset)
	switch {
	case cache.Refresh == CDC && cache.Watermark == "":
		c.report(n.pathOf("watermark"), "is missing; refresh: cdc needs a column that rises whenever a row changes")
	case cache.Refresh == Partitions && len(cache.Partition) == 0:
		c.report(n.pathOf("partition"), "is missing; refresh: partitions needs one such as {column: happened_at, by: day}")
	case explicit.Refresh == "" && cache.Watermark != "":
		c.report(n.pathOf("watermark"), "the default refresh is full, which reads every row; add refresh: cdc, or remove this")
	case cache.Refresh == Full && explicit.Lookback != nil && cache.Watermark == "":
		c.report(n.pathOf("lookback"), "applies to refresh: cdc")
	}
	if cache.Refresh != Partitions && cache.Window > 0 {
		c.report(n.pathOf("window"), "applies to refresh: partitions")
	}
	// A table's key may come from its source, where plan checks for it.
	if n.Source == "" && len(n.Key) == 0 && (cache.Refresh == CDC || cache.Validate.Timed()) {
		c.report(JoinPath(n.path, "key"), "is missing; refresh: cdc and validate match rows by their key")
	}
}

func (c *checker) checkPartitions(n *node) {
	var columns []string
	timed := false
	for i, p := range n.Cache.Partition {
		path := n.pathOf(fmt.Sprintf("partition[%d]", i))
		switch {
		case p.Column == "":
			c.report(path+".column", "is missing")
		case slices.Contains(columns, p.Column):
			c.report(path+".column", "names %q twice", p.Column)
		}
		if p.By == "" {
			c.report(path+".by", "is missing; write hour, day, month, year or value")
		}
		c.checkNotExcluded(path+".column", p.Column, n.Dataset)
		columns, timed = append(columns, p.Column), timed || p.By != ByValue
	}
	if len(columns) > 0 && !timed && n.Cache.Window > 0 {
		c.report(n.pathOf("window"), "needs a partition by hour, day, month or year")
	}
}

func (c *checker) checkSplit(n *node, split Split) {
	path := n.pathOf("split")
	if split.Column == "" {
		c.report(path+".column", "is missing, and there is no partition or watermark column to default to")
	}
	c.checkNotExcluded(path+".column", split.Column, n.Dataset)
	switch ranged := split.From != "" || split.To != ""; {
	case ranged && len(split.Values) > 0:
		c.report(path, "takes from or values, not both")
	case ranged && split.By == ByValue:
		c.report(path+".by", "from and to need hour, day, month or year; list values to split by value")
	case ranged && split.From == "":
		c.report(path+".from", "is missing; to needs it")
	case ranged:
		from := c.checkTimestamp(path+".from", split.From)
		if split.To == "" {
			return
		}
		if to := c.checkTimestamp(path+".to", split.To); !to.IsZero() && !to.After(from) {
			c.report(path+".to", "%s is not after from, %s", split.To, split.From)
		}
	case split.By != ByValue:
		for i, value := range split.Values {
			c.checkTimestamp(fmt.Sprintf("%s.values[%d]", path, i), value)
		}
	}
}

func (c *checker) checkTimestamp(path, text string) time.Time {
	timestamp, err := ParseTimestamp(text, time.UTC)
	c.reportErr(path, err)
	return timestamp
}

func (c *checker) checkZone(path, zone string) {
	if slices.Contains(c.validZones, zone) {
		return
	}
	if _, err := time.LoadLocation(zone); err != nil || zone == "Local" {
		c.report(path, "no time zone %q; write one such as UTC or Europe/Paris%s", zone, suggestZone(zone))
		return
	}
	c.validZones = append(c.validZones, zone)
}

// suggestZone suggests the time zone that differs from zone only in case or by spaces.
func suggestZone(zone string) string {
	titled := []byte(strings.ToLower(strings.ReplaceAll(zone, " ", "_")))
	for i, char := range titled {
		if 'a' <= char && char <= 'z' && (i == 0 || titled[i-1] == '/' || titled[i-1] == '_') {
			titled[i] -= 'a' - 'A'
		}
	}
	for _, candidate := range []string{string(titled), strings.ToUpper(zone)} {
		if _, err := time.LoadLocation(candidate); err == nil && candidate != "Local" {
			return fmt.Sprintf("; did you mean %q?", candidate)
		}
	}
	return ""
}

func (c *checker) checkRetry(path string, retry *Retry) {
	if retry != nil && retry.Count > maxRetries {
		c.report(path+".count", "must be at most %d", maxRetries)
	}
}
