package parts_test

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/parts"
)

const null = array.NullValueStr

func decimal(precision, scale int) parts.Type {
	return parts.Type{Kind: parts.Decimal, Precision: precision, Scale: scale}
}

func newTarget(t *testing.T, final bool, column parts.Type) parts.Target {
	return parts.Target{Dir: t.TempDir(), Final: final, Schema: parts.Schema{{Name: "c", Type: column}}}
}

func writeValues(t *testing.T, to parts.Target, values ...string) ([]parts.Part, error) {
	w, err := parts.NewWriter(t.Context(), to)
	require.NoError(t, err)
	defer w.Abort()
	for _, value := range values {
		if value == null {
			w.Columns()[0].Null()
		} else if err := w.Columns()[0].Parse(value); err != nil {
			return nil, err
		}
		if err := w.EndRow(1); err != nil {
			return nil, err
		}
	}
	return w.Close()
}

func openPart(t *testing.T, to parts.Target, values ...string) *file.Reader {
	written, err := writeValues(t, to, values...)
	require.NoError(t, err)
	require.Len(t, written, 1)
	info, err := os.Stat(written[0].Path)
	require.NoError(t, err)
	require.Equal(t, parts.Part{Path: written[0].Path, Rows: int64(len(values)), Bytes: info.Size(), Digest: uint64(len(values))}, written[0])
	reader, err := file.OpenParquetFile(written[0].Path, false)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, reader.Close()) })
	return reader
}

// readBack returns the first column as Arrow's own reader decodes it.
func readBack(t *testing.T, reader *file.Reader) (values []string) {
	arrows, err := pqarrow.NewFileReader(reader, pqarrow.ArrowReadProperties{BatchSize: 1 << 16}, memory.DefaultAllocator)
	require.NoError(t, err)
	table, err := arrows.ReadTable(t.Context())
	require.NoError(t, err)
	for _, chunk := range table.Column(0).Data().Chunks() {
		for i := range chunk.Len() {
			text := null
			if numbers, ok := chunk.(*array.Decimal128); ok && chunk.IsValid(i) {
				text = numbers.Value(i).ToString(numbers.DataType().(*arrow.Decimal128Type).Scale)
			} else if chunk.IsValid(i) {
				text = chunk.ValueStr(i)
			}
			values = append(values, text)
		}
	}
	return values
}

func readStatistics(t *testing.T, reader *file.Reader, group int) metadata.TypedStatistics {
	chunk, err := reader.MetaData().RowGroup(group).ColumnChunk(0)
	require.NoError(t, err)
	found, err := chunk.Statistics()
	require.NoError(t, err)
	return found
}

func TestArrowReadsBackWhatWasWritten(t *testing.T) {
	scaled := func(factor int64, scale int32) func(int64) string {
		return func(n int64) string { return decimal128.FromI64(n).Mul(decimal128.FromI64(factor)).ToString(scale) }
	}
	kinds := map[parts.Type]func(n int64) string{
		{Kind: parts.Bool}:    func(n int64) string { return fmt.Sprint(n%3 == 0) },
		{Kind: parts.Int32}:   scaled(1000, 0),
		{Kind: parts.Int64}:   scaled(1<<40, 0),
		{Kind: parts.Float32}: func(n int64) string { return fmt.Sprint(float32(n) / 7) },
		{Kind: parts.Float64}: func(n int64) string { return fmt.Sprint(float64(n) / 7) },
		{Kind: parts.Date}:    func(n int64) string { return time.Unix(n*86400, 0).UTC().Format(time.DateOnly) },
		{Kind: parts.Text}: func(n int64) string {
			return strings.Repeat("é", int(n&15)) + strings.Repeat(fmt.Sprint(n), int(n>>4&3))
		},
		{Kind: parts.UUID}: func(n int64) string { return fmt.Sprintf("%08x-0000-4000-8000-000000000001", uint32(n)) },
		decimal(9, 2):      scaled(7, 2),
		decimal(18, 4):     scaled(1<<40, 4),
		decimal(19, 0):     scaled(1<<45, 0),
		decimal(38, 10):    scaled(math.MaxInt64, 10),
	}
	for column, text := range kinds {
		t.Run(column.SQL(), func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			for _, rows := range []int{1, 9, 300, 8192, 8193, 20_000} {
				// Runs differ in how many values and NULLs they have, so that a dictionary
				// widens, fills up or starts late.
				var values []string
				for len(values) < rows {
					spread, nullPercent := int64(1)<<random.IntN(17), []int{0, 0, 30, 100}[random.IntN(4)]
					for range min(rows-len(values), 1+random.IntN(12_000)) {
						if values = append(values, text(random.Int64N(spread)-spread/2)); random.IntN(100) < nullPercent {
							values[len(values)-1] = null
						}
					}
				}
				actual := readBack(t, openPart(t, newTarget(t, rows%2 == 0, column), values...))
				require.True(t, slices.Equal(values, actual), "%d rows", rows)
			}
		})
	}
}

func TestDictionariesOfEveryWidthReadBack(t *testing.T) {
	for width := range 14 {
		values := make([]string, 10_001)
		for i := range values {
			values[i] = fmt.Sprint(i * 7 % (1 << width))
		}
		for _, kind := range []parts.Kind{parts.Int64, parts.Text} {
			require.True(t, slices.Equal(values, readBack(t, openPart(t, newTarget(t, true, parts.Type{Kind: kind}), values...))), "%s, %d bits", kind, width)
		}
	}
}

func TestEachRowGroupHasItsOwnBoundsAndNullCount(t *testing.T) {
	values := make([]string, 130_000)
	for i := range values {
		if values[i] = fmt.Sprint(i/100 - 50); i%10 == 5 {
			values[i] = null
		}
	}
	reader := openPart(t, newTarget(t, true, parts.Type{Kind: parts.Int64}), values...)
	require.True(t, slices.Equal(values, readBack(t, reader)))
	var actual [][3]int64
	for group := range reader.NumRowGroups() {
		s := readStatistics(t, reader, group).(*metadata.Int64Statistics)
		actual = append(actual, [3]int64{s.Min(), s.Max(), s.NullCount()})
	}
	require.Equal(t, [][3]int64{{-50, 1178, 12_288}, {1178, 1249, 712}}, actual)
}

func TestBoundsOfTextEncloseItAndStayShort(t *testing.T) {
	for _, values := range [][]string{
		{"b", "", "a"},
		{"b", "é", "z"},
		{strings.Repeat("é", 500), "x" + strings.Repeat("€", 500)},
		{strings.Repeat("a", 300) + "b", strings.Repeat("a", 300) + "a"},
		{"ab" + strings.Repeat("\U0010FFFF", 100)},
		{"a" + strings.Repeat("\uD7FF", 100)},
	} {
		s := readStatistics(t, openPart(t, newTarget(t, true, parts.Type{Kind: parts.Text}), values...), 0).(*metadata.ByteArrayStatistics)
		require.True(t, s.HasMinMax())
		require.LessOrEqual(t, string(s.Min()), slices.Min(values))
		require.GreaterOrEqual(t, string(s.Max()), slices.Max(values))
		require.True(t, utf8.Valid(s.Min()) && utf8.Valid(s.Max()))
		require.Less(t, max(len(s.Min()), len(s.Max())), 300)
	}
}

func TestBoundsOfWideDecimalsAreSigned(t *testing.T) {
	s := readStatistics(t, openPart(t, newTarget(t, true, decimal(38, 0)), "1", "-2", "-1", "5", "0"), 0)
	require.Equal(t, append(bytes.Repeat([]byte{0xFF}, 15), 0xFE), s.EncodeMin())
	require.Equal(t, append(make([]byte, 15), 5), s.EncodeMax())
}

func TestNaNLeavesNoBounds(t *testing.T) {
	to := newTarget(t, true, parts.Type{Kind: parts.Float64})
	require.False(t, readStatistics(t, openPart(t, to, "1", "NaN", "2"), 0).HasMinMax())
	s := readStatistics(t, openPart(t, to, "-1.5", "-Infinity", "-3"), 0).(*metadata.Float64Statistics)
	require.Equal(t, []float64{math.Inf(-1), -1.5}, []float64{s.Min(), s.Max()})
}

func TestUnrepresentableValueNamesItsColumnAndLeavesNoFile(t *testing.T) {
	for column, values := range map[parts.Type][]string{
		{Kind: parts.Int32}:     {"2147483648", "-2147483649", "1.5", ""},
		{Kind: parts.Date}:      {"2026-02-30", "2026-01-01 10:00:00"},
		{Kind: parts.Timestamp}: {"2026-01-01 10:00:00.0000001", "noon"},
		{Kind: parts.Text}:      {"\xff"},
		decimal(5, 2):           {"1000", "-1000", "0.001", "NaN", ".", strings.Repeat("9", 60)},
	} {
		for _, value := range values {
			to := newTarget(t, true, column)
			_, err := writeValues(t, to, value)
			require.ErrorContains(t, err, `column "c"`, value)
			require.True(t, fault.IsPermanent(err), value)
			remaining, err := os.ReadDir(to.Dir)
			require.NoError(t, err)
			require.Empty(t, remaining)
		}
	}
}

func TestEmptyInputProducesNoParts(t *testing.T) {
	written, err := writeValues(t, newTarget(t, true, parts.Type{Kind: parts.Text}))
	require.NoError(t, err)
	require.Empty(t, written)
}

func TestFieldIDsAreWritten(t *testing.T) {
	to := newTarget(t, true, parts.Type{Kind: parts.Bool})
	to.FieldIDs = []int{7}
	require.EqualValues(t, 7, openPart(t, to, "t").MetaData().Schema.Column(0).SchemaNode().FieldID())
}

func TestLongValuesEndRowGroupsEarly(t *testing.T) {
	reader := openPart(t, newTarget(t, true, parts.Type{Kind: parts.Text}), slices.Repeat([]string{strings.Repeat("x", 5<<20)}, 16)...)
	for group := range reader.NumRowGroups() {
		require.Less(t, reader.MetaData().RowGroup(group).TotalByteSize(), int64(40<<20))
	}
}

func TestCancelledWriterLeavesNoFile(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	to := newTarget(t, true, parts.Type{Kind: parts.Int64})
	w, err := parts.NewWriter(ctx, to)
	require.NoError(t, err)
	for i := range int64(130_000) {
		w.Columns()[0].Int(i)
		require.NoError(t, w.EndRow(0))
	}
	cancel()
	_, err = w.Close()
	require.ErrorIs(t, err, context.Canceled)
	remaining, err := os.ReadDir(to.Dir)
	require.NoError(t, err)
	require.Empty(t, remaining)
}
