package bounds

import (
	"slices"
	"strconv"
	"time"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
)

// A Partitioning determines which partition a file belongs to.
type Partitioning struct {
	Fields []Field
	Zone   *time.Location
}

// A Field is a column that rows are partitioned by.
type Field struct {
	parts.Column
	Position int // in the schema
	By       model.Grain
}

// NewPartitioning finds partitions' columns in a schema. An empty zone is UTC.
func NewPartitioning(partitions []model.Partition, zone string, schema parts.Schema) (Partitioning, error) {
	location, err := time.LoadLocation(zone)
	if err != nil {
		return Partitioning{}, fault.Permanent(err)
	}
	p := Partitioning{Zone: location}
	for _, partition := range partitions {
		position := slices.Index(schema.Names(), partition.Column)
		if position < 0 {
			return p, fault.Permanentf("partition column %q is not among the dataset's columns", partition.Column)
		}
		field := Field{Column: schema[position], Position: position, By: partition.By}
		if field.By == "" {
			field.By = model.ByValue
		}
		if field.By != model.ByValue && !field.Type.Kind.IsDateOrTimestamp() {
			return p, fault.Permanentf("column %q is %s, so it cannot be partitioned by %s; partition it by value",
				field.Name, field.Type, field.By)
		}
		p.Fields = append(p.Fields, field)
	}
	return p, nil
}

// PartitionOf returns the name of file's partition, or false if its bounds span several.
func (p Partitioning) PartitionOf(file File) (string, bool) {
	var name string
	for _, field := range p.Fields {
		column := file.Columns[field.Position]
		if column.NullCount == file.Rows {
			name += "null"
			continue
		}
		if column.NullCount != 0 || !column.HasRange {
			return "", false
		}
		period := p.formatPeriod(field, column.Min)
		if period != p.formatPeriod(field, column.Max) {
			return "", false
		}
		name += strconv.Quote(period)
	}
	return name, true
}

// formatPeriod names the periods that engine.PeriodStartSQL distinguishes.
func (p Partitioning) formatPeriod(field Field, v Value) string {
	if field.By == model.ByValue {
		return string(v)
	}
	timestamp := v.Time(field.Type.Kind)
	if field.Type.Kind == parts.TimestampTZ {
		timestamp = timestamp.In(p.Zone)
	}
	switch field.By {
	case model.ByHour:
		return timestamp.Format("2006-01-02 15 -07:00")
	case model.ByDay:
		return timestamp.Format(time.DateOnly)
	case model.ByMonth:
		return timestamp.Format("2006-01")
	default:
		return timestamp.Format("2006")
	}
}

// InUTC reports whether a field's periods are those that it would have in UTC.
func (p Partitioning) InUTC(field Field) bool {
	return field.Type.Kind != parts.TimestampTZ || p.Zone == time.UTC || p.Zone.String() == "Etc/UTC"
}
