package periods

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/suggest"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
)

// A Layout is a cache's partitions, checked against its columns.
type Layout struct {
	// Time is the first partition by a period, or nil. Windows are measured on it.
	Time   *Calendar
	TimeBy model.Partition

	columns   []string
	calendars map[string]Calendar
}

// NewLayout rejects a partition column that is missing or of the wrong type.
func NewLayout(partitions []model.Partition, schema parts.Schema, zone *time.Location) (Layout, error) {
	layout := Layout{calendars: map[string]Calendar{}}
	for _, partition := range partitions {
		column, err := schema.Require(partition.Column)
		if err != nil {
			return Layout{}, fmt.Errorf("partition: %w", err)
		}
		layout.columns = append(layout.columns, column.Name)
		if partition.By == model.ByValue {
			continue
		}
		calendar, err := NewCalendar(column, partition.By, zone)
		if err != nil {
			return Layout{}, fmt.Errorf("partition: %w", err)
		}
		layout.calendars[column.Name] = calendar
		if layout.Time == nil {
			layout.Time, layout.TimeBy = &calendar, partition
		}
	}
	return layout, nil
}

// Window selects the partitions from the one that holds t on, and the NULL one.
func (l Layout) Window(t time.Time) parts.Filter {
	return parts.Or(l.Time.From(l.Time.Floor(t)), parts.Null(l.Time.Column))
}

// Backfill selects the whole partitions that the work names.
func (l Layout) Backfill(work model.Work) (parts.Filter, error) {
	if len(l.columns) == 0 {
		return parts.Filter{}, errors.New("--from, --to and --partition need `partition:` in the cache's definition")
	}
	span, err := l.span(work.From, work.To)
	if err != nil {
		return parts.Filter{}, err
	}
	filters := []parts.Filter{span}
	for _, column := range slices.Sorted(maps.Keys(work.Partition)) {
		filter, err := l.partition(column, work.Partition[column])
		if err != nil {
			return parts.Filter{}, fmt.Errorf("--partition: %w", err)
		}
		filters = append(filters, filter)
	}
	return parts.And(filters...), nil
}

// CheckBackfill rejects work that Backfill would reject for any column types, so it needs no
// source.
func CheckBackfill(cache model.Cache, work model.Work) error {
	zone, err := time.LoadLocation(cache.Timezone)
	if err != nil {
		return err
	}
	// Around a clock change, columns with a zone and without order times differently.
	for _, kind := range []parts.Kind{parts.TimestampTZ, parts.Timestamp} {
		var schema parts.Schema
		for _, partition := range cache.Partition {
			schema = append(schema, parts.Column{Name: partition.Column, Type: parts.Type{Kind: kind}})
		}
		var layout Layout
		if layout, err = NewLayout(cache.Partition, schema, zone); err != nil {
			return err
		}
		if _, err = layout.Backfill(work); err == nil {
			return nil
		}
	}
	return err
}

func (l Layout) span(from, to string) (parts.Filter, error) {
	if from == "" && to == "" {
		return parts.Filter{}, nil
	}
	if l.Time == nil {
		return parts.Filter{}, errors.New("--from and --to need a partition by hour, day, month or year; use --partition COLUMN=VALUE")
	}
	var start, end time.Time
	var after, before parts.Filter
	var err error
	if from != "" {
		if start, err = l.Time.Parse(from); err != nil {
			return parts.Filter{}, fmt.Errorf("--from: %w", err)
		}
		after = l.Time.From(l.Time.Floor(start))
	}
	if to != "" {
		if end, err = l.Time.Parse(to); err != nil {
			return parts.Filter{}, fmt.Errorf("--to: %w", err)
		}
		if !end.After(start) {
			return parts.Filter{}, fmt.Errorf("--to %s must be later than --from %s; the end is excluded", to, from)
		}
		before = l.Time.Before(l.Time.Ceil(end))
	}
	return parts.And(after, before), nil
}

func (l Layout) partition(column, value string) (parts.Filter, error) {
	if !slices.Contains(l.columns, column) {
		return parts.Filter{}, fmt.Errorf("the cache is partitioned by %s, not by %q%s",
			strings.Join(l.columns, " and "), column, suggest.DidYouMean(column, l.columns))
	}
	if value == "NULL" {
		return parts.Null(column), nil
	}
	calendar, ok := l.calendars[column]
	if !ok {
		return parts.In(column, value), nil
	}
	t, err := calendar.Parse(value)
	if err != nil {
		return parts.Filter{}, err
	}
	return parts.And(calendar.From(calendar.Floor(t)), calendar.Before(calendar.Next(t))), nil
}
