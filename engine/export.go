package engine

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"uuid"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
)

// partSize is the file size at which a new part starts.
const partSize = "128MB"

// splitFilesOptions makes COPY write a directory of numbered files.
const splitFilesOptions = ", filename_pattern '{i}', file_size_bytes '" + partSize + "'"

// Export writes a query's rows as parts, in approximately the query's order. Columns are matched
// with to.Schema by name, and an empty schema defaults to the query's. A value that its column
// cannot represent exactly is an error. An empty result produces no parts.
func (e *Engine) Export(ctx context.Context, selectSQL string, to parts.Target) ([]parts.Part, error) {
	described, types, err := e.describe(ctx, selectSQL)
	if err != nil {
		return nil, err
	}
	if len(to.Schema) == 0 {
		to.Schema = described
	}
	if err := to.Schema.CheckPrecision(); err != nil {
		return nil, fault.Permanent(err)
	}
	for _, column := range to.Schema {
		if _, ok := types[column.Name]; !ok {
			return nil, fault.Permanentf("the query has no column %q", column.Name)
		}
	}
	dir, err := e.CreateTempDir()
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	columns := selectList(to.StoredSchema(), func(c parts.Column) string { return losslessCastSQL(c, types[c.Name], to.Final) })
	statement := fmt.Sprintf("copy (select %s from %s) to %s (%s)", columns, subquery(selectSQL), sqltext.String(dir), copyOptions(to)+splitFilesOptions)
	write := func() error {
		_, err := e.db.ExecContext(ctx, statement)
		return ClassifyError(err)
	}
	if to.Final && objects.IsLocal(to.Dir) {
		err = objects.SyncWhile(dir, write)
	} else {
		err = write()
	}
	if err != nil {
		return nil, err
	}
	return e.moveParts(ctx, dir, to)
}

func copyOptions(to parts.Target) string {
	options := "format parquet, compression snappy, write_bloom_filter false"
	if len(to.FieldIDs) != len(to.Schema) {
		return options
	}
	ids := make([]string, len(to.Schema))
	for i, column := range to.Schema {
		ids[i] = sqltext.Name(column.Name) + ": " + strconv.Itoa(to.FieldIDs[i])
	}
	return options + ", field_ids {" + strings.Join(ids, ", ") + "}"
}

// losslessCastSQL returns SQL that casts column c to its type, and raises an error if a value would
// change.
func losslessCastSQL(c parts.Column, from duckType, final bool) string {
	name, to := sqltext.Name(c.Name), c.Type.SQL()
	if c.Type.Kind == parts.Text {
		return from.textSQL(name)
	}
	rejectWhen := func(condition, reason string) string {
		return fmt.Sprintf("when %s then error(%s || cast(%s as text) || %s) ",
			condition, sqltext.String(fmt.Sprintf("column %q: ", c.Name)), name, sqltext.String(reason))
	}
	value, rejections := "cast("+name+" as "+to+")", ""
	if !from.alwaysFits(c.Type) {
		changed := fmt.Sprintf("try_cast(try_cast(%s as %s) as %s) is distinct from %[1]s", name, to, from)
		rejections += rejectWhen(changed, " does not fit "+to+"; cast it to text or double precision in the dataset's SQL")
	}
	if final && c.Type.Kind.IsDateOrTimestamp() {
		rejections += rejectWhen("isinf("+value+")", " cannot be stored in a lake table; cast it to text in the dataset's SQL")
	}
	if rejections == "" {
		return value
	}
	return "case " + rejections + "else " + value + " end"
}

func (d duckType) alwaysFits(t parts.Type) bool {
	lossy := d == "HUGEINT" || d == "UHUGEINT" || d == "TIMESTAMP_NS"
	return d == nullType || !lossy && d.storedType().SQL() == t.SQL()
}

// moveParts computes the metadata of the numbered files in dir and moves them to to.Dir.
func (e *Engine) moveParts(ctx context.Context, dir string, to parts.Target) ([]parts.Part, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var written []parts.Part
	for i := range files {
		file := filepath.Join(dir, strconv.Itoa(i)+".parquet")
		part, err := e.readPartMetadata(ctx, file, to)
		if err == nil && part.Rows == 0 {
			continue
		}
		part.Path = objects.Join(to.Dir, uuid.New().String()+".parquet")
		if err == nil {
			err = moveFile(ctx, file, part.Path, to.Final)
		}
		if err != nil {
			for _, part := range append(written, part) {
				_ = objects.Remove(context.WithoutCancel(ctx), part.Path) // maintenance removes any leftover file
			}
			return nil, err
		}
		written = append(written, part)
		if to.OnRowsWritten != nil {
			to.OnRowsWritten(part.Rows)
		}
	}
	return written, nil
}

func (e *Engine) readPartMetadata(ctx context.Context, file string, to parts.Target) (parts.Part, error) {
	info, err := os.Stat(file)
	if err != nil {
		return parts.Part{}, err
	}
	part := parts.Part{Bytes: info.Size()}
	digest := "cast(coalesce(sum(" + RowHashSQL(to.Schema) + "), 0) & 18446744073709551615 as ubigint)"
	if to.NoDigest {
		digest = "0"
	}
	query := "select count(*), " + digest + " from " + readParquet([]string{file})
	err = e.db.QueryRowContext(ctx, query).Scan(&part.Rows, &part.Digest)
	return part, ClassifyError(err)
}

func moveFile(ctx context.Context, file, location string, durable bool) error {
	if !durable && objects.IsLocal(location) && os.MkdirAll(filepath.Dir(location), 0o700) == nil && os.Rename(file, location) == nil {
		return nil
	}
	return objects.Move(ctx, file, location)
}
