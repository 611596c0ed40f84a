package delta

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/tiers/lake/format"
)

// checkpointInterval is how many commits a reader replays at most.
const checkpointInterval = 20

// WriteHints writes a checkpoint every checkpointInterval versions.
func (Format) WriteHints(ctx context.Context, loc format.Location, s *format.State) error {
	l := logOf(s)
	if l.version%checkpointInterval != 0 || l.version == l.checkpointed || s.Record.Altered != "" {
		return nil
	}
	location := objects.Join(loc.Dir, entryName(l.version, checkpointSuffix))
	if found, err := objects.Exists(ctx, location); found || err != nil {
		return err
	}
	rows := []checkpointRow{{Protocol: &l.protocol}, {MetaData: &l.metaData}, {Txn: &l.txn}}
	for _, a := range l.adds {
		row := *a
		row.DataChange = false
		rows = append(rows, checkpointRow{Add: &row})
	}
	for _, r := range l.removes {
		row := *r
		row.DataChange = false
		rows = append(rows, checkpointRow{Remove: &row})
	}
	data, err := encodeCheckpoint(rows)
	if err != nil {
		return err
	}
	if err := objects.WriteFile(ctx, location, data); err != nil {
		return err
	}
	return objects.WriteFile(ctx, objects.Join(loc.Dir, lastCheckpointName), fmt.Appendf(nil, `{"version":%d,"size":%d}`, l.version, len(rows)))
}

// A checkpointRow is an action that a checkpoint can hold. Its columns are the JSON fields.
type checkpointRow struct {
	Txn      *txn      `json:"txn"`
	Add      *add      `json:"add"`
	Remove   *remove   `json:"remove"`
	MetaData *metaData `json:"metaData"`
	Protocol *protocol `json:"protocol"`
}

func encodeCheckpoint(rows []checkpointRow) ([]byte, error) {
	builder := array.NewStructBuilder(memory.DefaultAllocator, arrowType(reflect.TypeFor[checkpointRow]()).(*arrow.StructType))
	defer builder.Release()
	for _, row := range rows {
		appendValue(builder, reflect.ValueOf(row))
	}
	columns := builder.NewStructArray()
	defer columns.Release()
	batch := array.RecordFromStructArray(columns, nil)
	defer batch.Release()

	var data bytes.Buffer
	properties := parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Snappy), parquet.WithDictionaryDefault(false), parquet.WithStats(false))
	writer, err := pqarrow.NewFileWriter(batch.Schema(), &data, properties, pqarrow.DefaultWriterProps())
	if err != nil {
		return nil, err
	}
	if err := writer.Write(batch); err != nil {
		return nil, err
	}
	err = writer.Close()
	return data.Bytes(), err
}

// arrowType returns nil for a struct with no fields, which Parquet cannot hold.
func arrowType(t reflect.Type) arrow.DataType {
	switch t.Kind() {
	case reflect.Pointer:
		return arrowType(t.Elem())
	case reflect.Bool:
		return arrow.FixedWidthTypes.Boolean
	case reflect.Int:
		return arrow.PrimitiveTypes.Int32
	case reflect.Int64:
		return arrow.PrimitiveTypes.Int64
	case reflect.String:
		return arrow.BinaryTypes.String
	case reflect.Slice:
		return arrow.ListOf(arrowType(t.Elem()))
	case reflect.Map:
		return arrow.MapOf(arrowType(t.Key()), arrowType(t.Elem()))
	}
	var fields []arrow.Field
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if fieldType := arrowType(field.Type); fieldType != nil {
			fields = append(fields, arrow.Field{Name: name, Type: fieldType, Nullable: true})
		}
	}
	if len(fields) == 0 {
		return nil
	}
	return arrow.StructOf(fields...)
}

// appendValue adds a value to a builder of its arrowType.
func appendValue(to array.Builder, v reflect.Value) {
	if (v.Kind() == reflect.Pointer || v.Kind() == reflect.Slice) && v.IsNil() {
		to.AppendNull()
		return
	}
	switch v = reflect.Indirect(v); b := to.(type) {
	case *array.BooleanBuilder:
		b.Append(v.Bool())
	case *array.Int32Builder:
		b.Append(int32(v.Int()))
	case *array.Int64Builder:
		b.Append(v.Int())
	case *array.StringBuilder:
		b.Append(v.String())
	case *array.ListBuilder:
		b.Append(true)
		for _, item := range v.Seq2() {
			appendValue(b.ValueBuilder(), item)
		}
	case *array.MapBuilder:
		b.Append(true)
		for key, item := range v.Seq2() {
			appendValue(b.KeyBuilder(), key)
			appendValue(b.ItemBuilder(), item)
		}
	case *array.StructBuilder:
		b.Append(true)
		for i := range b.NumField() { // a field that arrowType omits comes last
			appendValue(b.FieldBuilder(i), v.Field(i))
		}
	}
}

func readCheckpoint(ctx context.Context, loc format.Location, name string) ([]action, error) {
	data, err := objects.ReadFile(ctx, objects.Join(loc.Dir, name))
	if err != nil {
		return nil, err
	}
	actions, err := decodeCheckpoint(ctx, data)
	if err != nil && ctx.Err() == nil {
		err = fault.Permanentf("%s/%s is not a Delta checkpoint that larder can read: %w", loc.PublicPath, name, err)
	}
	return actions, err
}

func decodeCheckpoint(ctx context.Context, data []byte) ([]action, error) {
	table, err := pqarrow.ReadTable(ctx, bytes.NewReader(data), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
	if err != nil {
		return nil, err
	}
	defer table.Release()
	batches := array.NewTableReader(table, 0)
	defer batches.Release()
	var lines bytes.Buffer
	for batches.Next() {
		if err := array.RecordToJSON(batches.RecordBatch(), &lines); err != nil {
			return nil, err
		}
	}
	return decodeActions(&lines)
}
