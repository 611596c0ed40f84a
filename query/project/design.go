package project

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/match"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/query/translate"
	"github.com/larder-cache/larder/tiers"
)

// rollupMetadata is what the matcher needs to know about a rollup, in addition to its design.
type rollupMetadata struct {
	From    string         `json:"from"`
	Periods []match.Period `json:"periods,omitempty"`
}

// noGroup is the group of a rollup that holds only totals.
const noGroup = "true"

func digest(texts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(texts, "\x00")))
	return hex.EncodeToString(sum[:4])
}

// designRollup designs the smallest rollup that serves queries of shape, if any can.
func designRollup(shape *match.Shape, schema parts.Schema, session *time.Location) (tiers.ProjectionDesign, bool) {
	requirements := match.FindRequirements(shape, newPeriodsFunc(schema, session), func(a match.Aggregate) bool { return tiers.SupportsAggregate(a.Function) })
	d := tiers.ProjectionDesign{Groups: requirements.Groups, Aggregates: []tiers.Aggregate{tiers.CountRows}}
	for _, group := range d.Groups {
		if match.Reference(group, 's') != group {
			continue
		}
		// 0 and -0 fall in one group, and print differently.
		if column, _ := schema.Find(match.ReferencedName(group)); column.Type.Kind == parts.Float32 || column.Type.Kind == parts.Float64 {
			return d, false
		}
	}
	if len(d.Groups) == 0 {
		d.Groups = []string{noGroup}
	}
	d.Name = "rollup_" + digest(slices.Sorted(slices.Values(d.Groups))...)
	read := strings.Join(d.Groups, " ")
	for _, a := range requirements.Aggregates {
		stored := tiers.Aggregate{Function: a.Function, Argument: a.Argument, Filter: a.Filter}
		if d.Aggregates, read = union(d.Aggregates, stored), read+" "+stored.SQL(); a.Function == "sum" {
			d.Aggregates = union(d.Aggregates, stored.Count())
		}
	}
	for _, column := range match.References(read) {
		d.Reads = union(d.Reads, match.ReferencedName(column))
	}
	metadata := rollupMetadata{shape.From, requirements.Periods}
	if rewrite, _ := match.RewriteQuery(shape, metadata.shape(d)); rewrite == nil {
		return d, false
	}
	var err error
	d.Note, err = json.Marshal(metadata)
	return d, err == nil
}

// newPeriodsFunc offers few units, so that similar queries share a rollup.
func newPeriodsFunc(schema parts.Schema, session *time.Location) match.PeriodsFunc {
	return func(reference, zoneName string) (periods []match.Period) {
		column, _ := schema.Find(match.ReferencedName(reference))
		kind, units, zone := pg.FromStored(column.Type).Kind, []string{"month", "day", "hour", "minute"}, time.UTC
		if kind == pg.Date {
			units = units[:1]
		}
		if named, err := pg.LoadZone(cmp.Or(zoneName, session.String())); err == nil && kind == pg.TimestampTZ {
			zone = named
		}
		for _, unit := range units {
			periods = append(periods, translate.TruncateToPeriod(reference, kind, unit, zone))
		}
		return periods
	}
}

// shape describes a rollup's rows.
func (metadata rollupMetadata) shape(d tiers.ProjectionDesign) *match.Shape {
	s := &match.Shape{From: metadata.From, Grouped: true, Groups: d.Groups, Periods: metadata.Periods}
	for _, group := range d.Groups {
		s.Columns = append(s.Columns, match.Column{SQL: group})
	}
	for _, a := range d.Aggregates {
		s.Columns = append(s.Columns, match.Column{SQL: a.SQL()})
		s.Aggregates = append(s.Aggregates, match.Aggregate{SQL: a.SQL(), Function: a.Function, Argument: a.Argument, Filter: a.Filter})
	}
	return s
}

func decodeMetadata(d tiers.ProjectionDesign) (metadata rollupMetadata) {
	_ = json.Unmarshal(d.Note, &metadata) // without its FROM, the rollup matches no query and is later dropped as unused
	return metadata
}

// mergeDesigns adds to d the columns and aggregates of other, which has the same name.
func mergeDesigns(d, other tiers.ProjectionDesign) tiers.ProjectionDesign {
	d.Reads, d.Aggregates = union(slices.Clone(d.Reads), other.Reads...), union(slices.Clone(d.Aggregates), other.Aggregates...)
	return d
}

func union[T comparable](list []T, more ...T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// DescribeKeys describes what a projection is sorted or grouped by. It reveals no literal of any
// query.
func DescribeKeys(d tiers.ProjectionDesign) []string {
	if !d.IsRollup() {
		return []string{d.SortBy}
	}
	keys, periods := []string{}, decodeMetadata(d).Periods
	for _, group := range d.Groups {
		var names []string
		for _, column := range match.References(group) {
			names = union(names, match.ReferencedName(column))
		}
		switch i := slices.IndexFunc(periods, func(p match.Period) bool { return p.SQL == group }); {
		case group == noGroup:
		case i >= 0 && periods[i].Kind == pg.TimestampTZ:
			keys = append(keys, periods[i].Unit+" of "+names[0]+" in "+periods[i].Zone)
		case i >= 0:
			keys = append(keys, periods[i].Unit+" of "+names[0])
		case match.Reference(group, 's') == group:
			keys = append(keys, names[0])
		default:
			keys = append(keys, "an expression of "+strings.Join(names, " and "))
		}
	}
	return keys
}
