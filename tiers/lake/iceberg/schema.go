package iceberg

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers/lake/bounds"
	"github.com/larder-cache/larder/tiers/lake/format"
)

var primitives = map[parts.Kind]iceberg.Type{
	parts.Bool:        iceberg.PrimitiveTypes.Bool,
	parts.Int32:       iceberg.PrimitiveTypes.Int32,
	parts.Int64:       iceberg.PrimitiveTypes.Int64,
	parts.Float32:     iceberg.PrimitiveTypes.Float32,
	parts.Float64:     iceberg.PrimitiveTypes.Float64,
	parts.Date:        iceberg.PrimitiveTypes.Date,
	parts.Timestamp:   iceberg.PrimitiveTypes.Timestamp,
	parts.TimestampTZ: iceberg.PrimitiveTypes.TimestampTz,
	parts.Text:        iceberg.PrimitiveTypes.String,
	parts.Binary:      iceberg.PrimitiveTypes.Binary,
	parts.UUID:        iceberg.PrimitiveTypes.UUID,
}

// Target preserves each column's field id, unless its kind or scale has changed: Iceberg does not
// allow either for a field.
func (f *Format) Target(base *format.State, schema parts.Schema) parts.Target {
	target := parts.Target{Schema: schema, FieldIDs: make([]int, len(schema))}
	last := 1 // the only field id of a table that is not loaded
	existingIDs := map[parts.Column]int{}
	if base != nil {
		last = logOf(base).LastColumnID()
		ids := fieldIDs(logOf(base).CurrentSchema())
		for i, column := range base.Record.Schema() {
			if i < len(ids) {
				existingIDs[columnIdentity(column)] = ids[i]
			}
		}
	}
	for i, column := range schema {
		id, ok := existingIDs[columnIdentity(column)]
		if !ok && base != nil {
			id, ok = findRetiredDecimalID(logOf(base).Metadata, column)
		}
		if !ok {
			last++
			id = last
		}
		target.FieldIDs[i] = id
	}
	return target
}

// columnIdentity returns the attributes of c that widening preserves.
func columnIdentity(c parts.Column) parts.Column {
	if c.Type.Kind == parts.Int32 {
		c.Type.Kind = parts.Int64
	}
	return parts.Column{Name: c.Name, Type: parts.Type{Kind: c.Type.Kind, Scale: c.Type.Scale}}
}

// findRetiredDecimalID returns the field id that column had when it last had this scale, so that a
// scale that alternates between refreshes adds no schemas.
func findRetiredDecimalID(metadata table.Metadata, column parts.Column) (int, bool) {
	if column.Type.Kind != parts.Decimal {
		return 0, false
	}
	currentIDs := fieldIDs(metadata.CurrentSchema())
	for _, schema := range slices.Backward(metadata.Schemas()) {
		for _, field := range schema.Fields() {
			decimal, isDecimal := field.Type.(iceberg.DecimalType)
			if isDecimal && field.Name == column.Name && decimal.Scale() == column.Type.Scale && !slices.Contains(currentIDs, field.ID) {
				return field.ID, true
			}
		}
	}
	return 0, false
}

func fieldIDs(schema *iceberg.Schema) []int {
	ids := make([]int, schema.NumFields())
	for i := range ids {
		ids[i] = schema.Field(i).ID
	}
	return ids
}

func newSchema(id int, columns parts.Schema, ids []int) *iceberg.Schema {
	fields := make([]iceberg.NestedField, len(columns))
	for i, column := range columns {
		fields[i] = iceberg.NestedField{ID: ids[i], Name: column.Name, Type: primitives[column.Type.Kind]}
		if column.Type.Kind == parts.Decimal {
			fields[i].Type = iceberg.DecimalTypeOf(column.Type.Precision, column.Type.Scale)
		}
	}
	return iceberg.NewSchema(id, fields...)
}

// A layout is the schema and partitioning of a snapshot's files.
type layout struct {
	columns         parts.Schema
	ids             []int
	schema          *iceberg.Schema
	spec            iceberg.PartitionSpec
	partitionFields []bounds.Field // one for each field of spec
}

// resolveLayout finds the schema and spec of record among the table's, or assigns ids to new ones.
func (f *Format) resolveLayout(base *format.State, record format.Record) (layout, error) {
	metadata := logOf(base).Metadata
	s := layout{columns: record.Schema()}
	s.ids = f.Target(base, s.columns).FieldIDs
	var nextID int
	for _, previous := range metadata.Schemas() {
		nextID = max(nextID, previous.ID+1)
	}
	s.schema = newSchema(nextID, s.columns, s.ids)
	if i := slices.IndexFunc(metadata.Schemas(), s.schema.Equals); i >= 0 {
		s.schema = metadata.Schemas()[i]
	}
	partitioning, err := record.Partitioning()
	if err != nil {
		return s, err
	}
	for _, field := range partitioning.Fields {
		// Iceberg allows one partition field per column, or a time transform in addition to its
		// identity.
		isDuplicate := slices.ContainsFunc(s.partitionFields, func(other bounds.Field) bool { return other.Position == field.Position })
		if transformOf(field) != nil && !isDuplicate && (field.By == model.ByValue || partitioning.InUTC(field)) {
			s.partitionFields = append(s.partitionFields, field)
		}
	}
	s.spec = s.resolveSpec(metadata)
	return s, nil
}

func (s layout) resolveSpec(metadata table.Metadata) iceberg.PartitionSpec {
	lastField, nextID := iceberg.PartitionDataIDStart-1, 0
	if last := metadata.LastPartitionSpecID(); last != nil {
		lastField = max(lastField, *last)
	}
	var previous []iceberg.PartitionField
	for _, spec := range metadata.PartitionSpecs() {
		nextID = max(nextID, spec.ID()+1)
		for _, field := range spec.Fields() {
			previous = append(previous, field)
		}
	}
	fields := make([]iceberg.PartitionField, len(s.partitionFields))
	for i, field := range s.partitionFields {
		source, transform := s.ids[field.Position], transformOf(field)
		fields[i] = iceberg.PartitionField{SourceIDs: []int{source}, Name: s.partitionFieldName(field), Transform: transform}
		if same := slices.IndexFunc(previous, func(f iceberg.PartitionField) bool {
			return f.SourceIDs[0] == source && f.Transform.Equals(transform)
		}); same >= 0 {
			fields[i].FieldID = previous[same].FieldID
		} else {
			lastField++
			fields[i].FieldID = lastField
		}
	}
	for _, spec := range metadata.PartitionSpecs() {
		if spec.Equals(iceberg.NewPartitionSpecID(spec.ID(), fields...)) {
			return spec
		}
	}
	return iceberg.NewPartitionSpecID(nextID, fields...)
}

var avroName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// partitionFieldName returns a name for field that Avro allows and no other column has.
func (s layout) partitionFieldName(field bounds.Field) string {
	name := field.Name
	if !avroName.MatchString(name) {
		name = fmt.Sprint("column_", s.ids[field.Position])
	} else if field.By == model.ByValue {
		return name
	}
	name += "_" + string(field.By)
	for slices.Contains(s.columns.Names(), name) {
		name += "_"
	}
	return name
}

// transformOf returns nil for a field that is not declared to Iceberg.
func transformOf(field bounds.Field) iceberg.Transform {
	switch {
	case field.By == model.ByYear:
		return iceberg.YearTransform{}
	case field.By == model.ByMonth:
		return iceberg.MonthTransform{}
	case field.By == model.ByDay:
		return iceberg.DayTransform{}
	case field.By == model.ByHour && field.Type.Kind != parts.Date:
		return iceberg.HourTransform{}
	case slices.Contains([]parts.Kind{parts.Bool, parts.Int32, parts.Int64, parts.Date, parts.Text}, field.Type.Kind):
		return iceberg.IdentityTransform{}
	default:
		return nil
	}
}

// partitionOf returns a file's value for each field of the spec.
func (s layout) partitionOf(file format.File) (map[int]any, error) {
	values := make(map[int]any, len(s.partitionFields))
	for i, field := range s.partitionFields {
		declared, column := s.spec.Field(i), file.Columns[field.Position]
		if column.NullCount == file.Rows {
			values[declared.FieldID] = nil
			continue
		}
		if !column.HasRange {
			return nil, fmt.Errorf("%s has no bounds for partition column %q", file.Name, field.Name)
		}
		minimum, err := iceberg.LiteralFromBytes(primitives[field.Type.Kind], serialize(column.Min, field.Type.Kind))
		if err != nil {
			return nil, err
		}
		values[declared.FieldID] = declared.Transform.Apply(iceberg.Optional[iceberg.Literal]{Val: minimum, Valid: true}).Val.Any()
	}
	return values, nil
}
