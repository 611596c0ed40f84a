package delta

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"uuid"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers/lake/bounds"
	"github.com/larder-cache/larder/tiers/lake/format"
)

// boundsTag holds a file's bounds for larder. Those in stats lack microseconds, binary columns and
// partition columns, so they cannot determine a file's partition.
const boundsTag = "larder.bounds"

type stats struct {
	NumRecords int64            `json:"numRecords"`
	MinValues  map[string]any   `json:"minValues"`
	MaxValues  map[string]any   `json:"maxValues"`
	NullCount  map[string]int64 `json:"nullCount"`
}

type taggedFile struct {
	Rows    int64          `json:"rows"`
	Columns []taggedColumn `json:"columns"`
}

type taggedColumn struct {
	Nulls int64    `json:"n,omitempty"`
	Range [][]byte `json:"r,omitempty"`
}

func (s layout) newAddAction(file format.File, e format.Edit) (*add, error) {
	a := &add{Path: file.Name, Size: file.Bytes, ModificationTime: e.Timestamp.UnixMilli(), DataChange: !e.Compacts, PartitionValues: textMap{}}
	for _, field := range s.partitionFields {
		a.PartitionValues[field.Name], _ = partitionValue(file, field)
	}
	public := stats{NumRecords: file.Rows, MinValues: map[string]any{}, MaxValues: map[string]any{}, NullCount: map[string]int64{}}
	tagged := taggedFile{Rows: file.Rows, Columns: make([]taggedColumn, len(file.Columns))}
	for i, column := range file.Columns {
		if tagged.Columns[i].Nulls = column.NullCount; column.HasRange {
			tagged.Columns[i].Range = [][]byte{[]byte(column.Min), []byte(column.Max)}
		}
		name := s.columns[i].Name
		if _, declared := a.PartitionValues[name]; declared {
			continue
		}
		if column.NullCount != bounds.UnknownNullCount {
			public.NullCount[name] = column.NullCount
		}
		if low, high := statsRange(column, s.columns[i].Type); low != nil {
			public.MinValues[name], public.MaxValues[name] = low, high
		}
	}
	publicText, publicErr := json.Marshal(public)
	taggedText, taggedErr := json.Marshal(tagged)
	a.Stats, a.Tags = string(publicText), textMap{boundsTag: new(string(taggedText))}
	return a, cmp.Or(publicErr, taggedErr)
}

// statsRange returns nil for a column whose range is omitted.
func statsRange(c bounds.Column, t parts.Type) (low, high any) {
	if !hasStatsRange(c, t.Kind) {
		return nil, nil
	}
	switch t.Kind {
	case parts.Int32, parts.Int64, parts.Decimal:
		return json.Number(c.Min.Decimal(t.Scale)), json.Number(c.Max.Decimal(t.Scale))
	case parts.Text:
		return string(c.Min), string(c.Max)
	case parts.UUID:
		return uuid.UUID([]byte(c.Min)).String(), uuid.UUID([]byte(c.Max)).String()
	case parts.Date, parts.Timestamp, parts.TimestampTZ:
		first, last := roundToMilliseconds(c, t.Kind)
		return first.Format(timeLayouts[t.Kind]), last.Format(timeLayouts[t.Kind])
	default:
		return nil, nil
	}
}

// statsColumns lists the columns that have a range in every file where they are not all NULL.
// Without this list, delta-rs treats a missing range as matching no row.
func (s layout) statsColumns(files []format.File) string {
	var names []string
	for i, column := range s.columns {
		kind := column.Type.Kind
		hasNoRange := kind == parts.Bool || kind == parts.Binary || kind == parts.Float32 || kind == parts.Float64
		declared := slices.ContainsFunc(s.partitionFields, func(field bounds.Field) bool { return field.Position == i })
		if hasNoRange || declared || strings.ContainsAny(column.Name, ",`") || slices.ContainsFunc(files, func(file format.File) bool {
			return file.Columns[i].NullCount != file.Rows && !hasStatsRange(file.Columns[i], kind)
		}) {
			continue
		}
		names = append(names, "`"+column.Name+"`")
	}
	return strings.Join(names, ",")
}

func hasStatsRange(c bounds.Column, kind parts.Kind) bool {
	if _, isTemporal := timeLayouts[kind]; !isTemporal || !c.HasRange {
		return c.HasRange
	}
	first, last := roundToMilliseconds(c, kind)
	return hasFourDigitYear(first) && hasFourDigitYear(last)
}

// roundToMilliseconds widens a range to the precision of statistics. Not every reader allows for a
// truncated maximum, so that is rounded up.
func roundToMilliseconds(c bounds.Column, kind parts.Kind) (first, last time.Time) {
	return c.Min.Time(kind).Truncate(time.Millisecond), c.Max.Time(kind).Add(time.Millisecond - time.Microsecond).Truncate(time.Millisecond)
}

var timeLayouts = map[parts.Kind]string{
	parts.Date:        time.DateOnly,
	parts.Timestamp:   "2006-01-02T15:04:05.000",
	parts.TimestampTZ: "2006-01-02T15:04:05.000Z",
}

// listFiles returns the log's files, oldest first.
func (l log) listFiles(columns parts.Schema) ([]format.File, error) {
	adds := slices.SortedFunc(maps.Values(l.adds), func(a, b *add) int {
		return cmp.Or(cmp.Compare(a.ModificationTime, b.ModificationTime), cmp.Compare(a.Path, b.Path))
	})
	files := make([]format.File, len(adds))
	for i, a := range adds {
		var tagged taggedFile
		if tag := a.Tags[boundsTag]; tag == nil || json.Unmarshal([]byte(*tag), &tagged) != nil || len(tagged.Columns) != len(columns) {
			return nil, fmt.Errorf("the log has lost the tag %s of %s; another engine may have written a checkpoint", boundsTag, a.Path)
		}
		files[i] = format.File{Name: a.Path, Bytes: a.Size, File: bounds.File{Rows: tagged.Rows}}
		for _, c := range tagged.Columns {
			column := bounds.Column{NullCount: c.Nulls}
			if len(c.Range) == 2 {
				column.HasRange, column.Min, column.Max = true, bounds.Value(c.Range[0]), bounds.Value(c.Range[1])
			}
			files[i].Columns = append(files[i].Columns, column)
		}
	}
	return files, nil
}
