package parts_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/parts"
)

// A valueGenerator derives a value of columnType from arbitrary bytes, as Arrow prints it.
type valueGenerator struct {
	columnType parts.Type
	format     func(data []byte) string
}

func toInt64(data []byte) (value int64) {
	for _, b := range data {
		value = value<<8 | int64(b)
	}
	return value
}

func newDecimalGenerator(precision, scale int) valueGenerator {
	powerOfTen := func(exponent int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(exponent)), nil) }
	return valueGenerator{decimal(precision, scale), func(data []byte) string {
		unscaled := new(big.Int).Mod(new(big.Int).SetBytes(data), powerOfTen(precision))
		if len(data)%2 == 1 {
			unscaled.Neg(unscaled)
		}
		return new(big.Rat).SetFrac(unscaled, powerOfTen(scale)).FloatString(scale)
	}}
}

var valueGenerators = []valueGenerator{
	{parts.Type{Kind: parts.Bool}, func(data []byte) string { return fmt.Sprint(toInt64(data)%2 == 0) }},
	{parts.Type{Kind: parts.Int32}, func(data []byte) string { return fmt.Sprint(int32(toInt64(data))) }},
	{parts.Type{Kind: parts.Int64}, func(data []byte) string { return fmt.Sprint(toInt64(data)) }},
	{parts.Type{Kind: parts.Float32}, func(data []byte) string { return fmt.Sprint(math.Float32frombits(uint32(toInt64(data)))) }},
	{parts.Type{Kind: parts.Float64}, func(data []byte) string { return fmt.Sprint(math.Float64frombits(uint64(toInt64(data)))) }},
	{parts.Type{Kind: parts.Text}, func(data []byte) string { return strings.ToValidUTF8(string(data), "\U0010ffff") }},
	{parts.Type{Kind: parts.Binary}, base64.StdEncoding.EncodeToString},
	newDecimalGenerator(9, 2), newDecimalGenerator(18, 0), newDecimalGenerator(19, 4), newDecimalGenerator(38, 10),
}

// FuzzWriterRoundTrip requires that Arrow's reader returns the values that were written, and that
// the statistics bound them. data holds comma-separated values, of which N is NULL. They repeat
// until there are rowCount, and every uniqueInterval-th row gets a suffix that makes it unique.
func FuzzWriterRoundTrip(f *testing.F) {
	for i := range uint8(len(valueGenerators)) {
		f.Add(i, i%2 == 0, []byte("a,N,,\x80\x00\x00\x00\x00\x00\x00\x00,\x7f\xf8\x00\x00\xff\xff\xff\xff\x01"), uint16(20), uint8(0))
		f.Add(i, i%2 == 1, []byte("N,N,"+strings.Repeat("\xff", 70)+",é"+strings.Repeat("z", 70)), uint16(600), i)
	}
	f.Add(uint8(5), true, []byte("a,N,b"), uint16(8200), uint8(3)) // two pages
	f.Fuzz(func(t *testing.T, generatorIndex uint8, final bool, data []byte, rowCount uint16, uniqueInterval uint8) {
		generator := valueGenerators[int(generatorIndex)%len(valueGenerators)]
		tokens := bytes.Split(data[:min(len(data), 300)], []byte(","))
		var inputs, expected []string
		var byteValues [][]byte
		for row := range int(rowCount)%9000 + 1 {
			token := tokens[row%len(tokens)]
			if string(token) == "N" || string(token) == null {
				inputs, expected = append(inputs, null), append(expected, null)
				continue
			}
			if uniqueInterval > 0 && row%int(uniqueInterval) == 0 {
				token = fmt.Append(slices.Clip(token), row)
			}
			text := generator.format(token)
			if expected = append(expected, text); generator.columnType.Kind == parts.Binary {
				inputs, byteValues = append(inputs, fmt.Sprintf(`\x%x`, token)), append(byteValues, token)
			} else {
				inputs, byteValues = append(inputs, text), append(byteValues, []byte(text))
			}
		}
		reader := openPart(t, newTarget(t, final, generator.columnType), inputs...)
		actual := readBack(t, reader)
		require.Len(t, actual, len(expected))
		for row := range expected {
			if expected[row] != actual[row] {
				require.Equal(t, expected[row], actual[row], "row %d", row)
			}
		}
		statistics := readStatistics(t, reader, 0)
		require.EqualValues(t, len(expected)-len(byteValues), statistics.NullCount())
		if bounds, ok := statistics.(*metadata.ByteArrayStatistics); ok && bounds.HasMinMax() {
			require.LessOrEqual(t, string(bounds.Min()), string(slices.MinFunc(byteValues, bytes.Compare)))
			require.GreaterOrEqual(t, string(bounds.Max()), string(slices.MaxFunc(byteValues, bytes.Compare)))
		}
	})
}
