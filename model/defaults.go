package model

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"reflect"
	"time"
)

// The defaults that the file can override.
const (
	DefaultMaxConnections = 8
	DefaultLookback       = Duration(5 * time.Minute)
	DefaultKeepVersions   = Duration(24 * time.Hour)
)

// Connections returns the maximum number of connections that larder opens to the source.
func (s Source) Connections() int { return cmp.Or(s.MaxConnections, DefaultMaxConnections) }

// IsLive reports whether queries may reach the source.
func (s Source) IsLive() bool { return s.Live == nil || *s.Live }

// CachesAll reports whether the source is cached as a whole database.
func (s Source) CachesAll() bool { return s.Cache != nil && !s.Cache.None }

// HoldsFiles reports whether the tier stores tables in a Format.
func (t Tier) HoldsFiles() bool { return t == Lake || t == SSD }

// MergeOver returns c with its unset settings inherited from base, except those that belong to a
// tier or a strategy that c overrides.
func (c Cache) MergeOver(base Cache) Cache {
	if c.Tier != "" && !c.Tier.HoldsFiles() {
		base.Format, base.PartCount = "", 0
	}
	if c.Tier != "" && c.Tier != Database {
		base.Database = ""
	}
	if c.Tier != "" && !c.Tier.OnNode() {
		base.Node = ""
	}
	if c.Refresh != "" && c.Refresh != cmp.Or(base.Refresh, Full) {
		base = base.withoutStrategy()
	}
	base.None = false
	own, inherited := reflect.ValueOf(&c).Elem(), reflect.ValueOf(base)
	for i := range own.NumField() {
		if own.Field(i).IsZero() {
			own.Field(i).Set(inherited.Field(i))
		}
	}
	return c
}

func (c Cache) withoutStrategy() Cache {
	c.Refresh, c.Watermark, c.Lookback, c.Partition, c.Window, c.Split, c.Validate = "", "", nil, nil, 0, nil, ""
	return c
}

// applyDefaults fills in the settings that neither the cache nor defaults.cache sets.
func (c Cache) applyDefaults(dataset Dataset, storage Storage) Cache {
	c.Tier = cmp.Or(c.Tier, Memory)
	if c.Tier.HoldsFiles() {
		c.Format = cmp.Or(c.Format, storage.Format, Iceberg)
	}
	if c.Tier == Database {
		c.Database = cmp.Or(c.Database, dataset.Source)
	}
	c.Refresh = cmp.Or(c.Refresh, Full)
	c.Lookback = cmp.Or(c.Lookback, new(DefaultLookback))
	c.Retry = cmp.Or(c.Retry, new(DefaultRetry()))
	if dataset.Source == "" {
		c.Schedule = cmp.Or(c.Schedule, Upstream)
	}
	c.Schedule = cmp.Or(c.Schedule, Never)
	if c.Refresh == CDC {
		c.Validate = cmp.Or(c.Validate, "daily")
	}
	c.Validate = cmp.Or(c.Validate, Never)
	if c.Split != nil {
		c.Split = new(c.Split.applyDefaults(c))
	}
	return c
}

// DefaultRetry returns the retry policy of a cache that sets none.
func DefaultRetry() Retry { return Retry{Count: 3, Interval: Duration(2 * time.Second)} }

func (s Split) applyDefaults(c Cache) Split {
	if s.Column == "" && len(c.Partition) > 0 {
		s.Column = c.Partition[0].Column
	}
	s.Column = cmp.Or(s.Column, c.Watermark)
	if s.By == "" && len(c.Partition) > 0 && c.Partition[0].Column == s.Column {
		s.By = c.Partition[0].By
	}
	if s.By == "" && len(s.Values) > 0 {
		s.By = ByValue
	}
	s.By = cmp.Or(s.By, ByMonth)
	return s
}

func (c Cache) placement(storage Storage) Placement {
	p := Placement{Tier: c.Tier, Format: c.Format, Database: c.Database}
	if c.Tier.OnNode() && c.Node != DefaultNode {
		p.Node = c.Node
	}
	if c.Tier == SSD {
		p.Root = storage.SSD
	}
	if c.Tier == Lake {
		p.Root = storage.Lake
		if c.Format == Iceberg {
			p.Catalog = storage.IcebergCatalog
		}
	}
	return p
}

// String returns a human-readable description of the placement.
func (p Placement) String() string {
	text := string(p.Tier)
	if p.Format != "" {
		text += " (" + string(p.Format) + ")"
	}
	if where := cmp.Or(p.Database, Redact(p.Root)); where != "" {
		text += " in " + where
	}
	if p.Node != "" {
		text += " on node " + p.Node
	}
	if p.Catalog != "" {
		text += " with catalog " + Redact(p.Catalog)
	}
	return text
}

// LayoutDigest changes when stored rows or progress can no longer be updated incrementally, so that
// the next refresh rebuilds the cache.
func (c Cache) LayoutDigest() string {
	return computeDigest(string(cmp.Or(c.Refresh, Full)), c.Watermark, fmt.Sprintf("%q %d", c.Partition, c.PartCount), c.Timezone)
}

// DiffersOnlyInPartCount reports whether layoutDigest is that of c with another part_count. Such a
// cache is rewritten from its own rows.
func (c Cache) DiffersOnlyInPartCount(layoutDigest string) bool {
	if layoutDigest == "" || c.LayoutDigest() == layoutDigest {
		return false
	}
	for partCount := range maxPartCount + 1 { // Only the digest is stored.
		if c.PartCount = partCount; c.LayoutDigest() == layoutDigest {
			return true
		}
	}
	return false
}

func computeDigest(texts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", texts))
	return hex.EncodeToString(sum[:10])
}
