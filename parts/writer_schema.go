package parts

import (
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

func parquetSchema(to Target) (*schema.Schema, error) {
	if len(to.FieldIDs) > 0 && len(to.FieldIDs) != len(to.Schema) {
		return nil, fmt.Errorf("%d field ids were given for %d columns", len(to.FieldIDs), len(to.Schema))
	}
	fields := make(schema.FieldList, len(to.Schema))
	for i, column := range to.StoredSchema() {
		id := int32(-1)
		if len(to.FieldIDs) > 0 {
			id = int32(to.FieldIDs[i])
		}
		logical, physical, length := parquetType(column.Type)
		if logical == nil {
			return nil, fmt.Errorf("column %q: a part cannot hold the type %s", column.Name, column.Type.SQL())
		}
		var err error
		fields[i], err = schema.NewPrimitiveNodeLogical(column.Name, parquet.Repetitions.Optional, logical, physical, length, id)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", column.Name, err)
		}
	}
	root, err := schema.NewGroupNode("schema", parquet.Repetitions.Required, fields, -1)
	if err != nil {
		return nil, err
	}
	return schema.NewSchema(root), nil
}

// parquetType follows Iceberg's specification, which is the strictest of the readers'.
func parquetType(t Type) (logical schema.LogicalType, physical parquet.Type, length int) {
	plain, types := schema.NoLogicalType{}, parquet.Types
	switch t.Kind {
	case Bool:
		return plain, types.Boolean, -1
	case Int32:
		return plain, types.Int32, -1
	case Int64:
		return plain, types.Int64, -1
	case Float32:
		return plain, types.Float, -1
	case Float64:
		return plain, types.Double, -1
	case Date:
		return schema.DateLogicalType{}, types.Int32, -1
	case Timestamp, TimestampTZ:
		return schema.NewTimestampLogicalType(t.Kind == TimestampTZ, schema.TimeUnitMicros), types.Int64, -1
	case Text:
		return schema.StringLogicalType{}, types.ByteArray, -1
	case Binary:
		return plain, types.ByteArray, -1
	case UUID:
		return schema.UUIDLogicalType{}, types.FixedLenByteArray, 16
	}
	if t.Kind != Decimal || t.Precision < 1 || t.Precision > MaxPrecision || t.Scale < 0 || t.Scale > t.Precision {
		return nil, types.Undefined, -1
	}
	logical = schema.NewDecimalLogicalType(int32(t.Precision), int32(t.Scale))
	switch {
	case t.Precision <= 9:
		return logical, types.Int32, -1
	case t.Precision <= MaxIntPrecision:
		return logical, types.Int64, -1
	default:
		bits := float64(t.Precision)*math.Log2(10) + 1
		return logical, types.FixedLenByteArray, int(math.Ceil(bits / 8))
	}
}
