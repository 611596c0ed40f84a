package files

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/big"
	"os"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	parquetfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
)

// listWideDecimals returns the columns that extractWideDecimals reads.
func (s *parquetSchema) listWideDecimals() (columns []parquetColumn) {
	for _, c := range s.columns {
		if c.isWideDecimal() && c.isText() {
			columns = append(columns, c)
		}
	}
	return columns
}

// extractWideDecimals writes the decimal columns of over 38 digits, which DuckDB would round to
// doubles, to a CSV file in dir with one line for each row.
func (f *file) extractWideDecimals(ctx context.Context, dir string) error {
	columns := f.parquet.listWideDecimals()
	if columns == nil {
		return nil
	}
	local, err := os.CreateTemp(dir, "")
	if err != nil {
		return err
	}
	f.wideDecimalsPath = local.Name()
	out := bufio.NewWriter(local)
	if err = writeDecimals(ctx, out, f.path, columns); err != nil && ctx.Err() == nil {
		err = fault.Permanentf("%s: column %q cannot be read: %w; list it in `exclude_columns:`", f.name, columns[0].name, err)
	}
	if writeErr := errors.Join(out.Flush(), local.Close()); writeErr != nil {
		return writeErr
	}
	return err
}

// writeDecimals leaves write errors to out.Flush.
func writeDecimals(ctx context.Context, out *bufio.Writer, path string, columns []parquetColumn) error {
	stored, err := parquetfile.OpenParquetFile(path, false)
	if err != nil {
		return err
	}
	defer func() { _ = stored.Close() }()
	reader, err := pqarrow.NewFileReader(stored, pqarrow.ArrowReadProperties{BatchSize: sampleRows}, memory.DefaultAllocator)
	if err != nil {
		return err
	}
	leafIndexes := make([]int, len(columns))
	for i, c := range columns {
		leafIndexes[i] = c.leafIndex
	}
	batches, err := reader.GetRecordReader(ctx, leafIndexes, nil)
	if err != nil {
		return err
	}
	defer batches.Release()
	for batches.Next() && ctx.Err() == nil {
		if err := writeDecimalBatch(out, batches.RecordBatch(), columns); err != nil {
			return err
		}
	}
	if err := batches.Err(); !errors.Is(err, io.EOF) {
		return errors.Join(err, ctx.Err())
	}
	return ctx.Err()
}

func writeDecimalBatch(out *bufio.Writer, rows arrow.RecordBatch, columns []parquetColumn) error {
	for row := range int(rows.NumRows()) {
		line := "r" // DuckDB would skip an empty line
		for i, c := range columns {
			values, ok := rows.Column(i).(*array.Decimal256)
			if !ok {
				return fmt.Errorf("its type is %s", rows.Column(i).DataType())
			}
			if line += ","; values.IsValid(row) {
				line += formatDecimal(values.Value(row).BigInt(), c.scale)
			}
		}
		_, _ = out.WriteString(line + "\n")
	}
	return nil
}

// formatDecimal omits the trailing zeros of a very large scale, such as BigQuery's 38, which would
// leave no precision for the integer digits.
func formatDecimal(unscaled *big.Int, scale int) string {
	text := new(big.Rat).SetFrac(unscaled, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)).FloatString(scale)
	if scale > parts.MaxIntPrecision {
		return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}

// wideDecimalsJoinSQL returns the join with the relation wide, or "" if f has no wide decimals.
func (f *file) wideDecimalsJoinSQL() string {
	if f.wideDecimalsPath == "" {
		return ""
	}
	columns := []string{sqltext.Name(allowedPrefix+"row") + ": 'varchar'"}
	for _, c := range f.parquet.listWideDecimals() {
		columns = append(columns, sqltext.Name(c.name)+": 'varchar'")
	}
	return fmt.Sprintf(" positional join read_csv(%s, auto_detect = false, header = false, hive_partitioning = false, columns = {%s}) as wide",
		sqltext.String(escapeGlob(f.wideDecimalsPath)), strings.Join(columns, ", "))
}
