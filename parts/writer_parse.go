package parts

import (
	"encoding/hex"
	"strconv"
	"strings"
	"unicode/utf8"
	"uuid"

	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/larder-cache/larder/model"
)

const secondsPerDay = 24 * 60 * 60

// Parse adds a value of any kind that is written as text, exactly or not at all.
// Dates and timestamps are in ISO 8601, and in UTC unless they name an offset.
func (c *ColumnWriter) Parse(text string) error {
	if !c.parse(text) {
		return c.UnrepresentableError(strconv.Quote(text[:min(len(text), 64)]))
	}
	return nil
}

func (c *ColumnWriter) parse(text string) bool {
	switch c.Type.Kind {
	case Bool:
		value, err := strconv.ParseBool(text)
		c.Bool(value)
		return err == nil
	case Int32, Int64:
		value, err := strconv.ParseInt(text, 10, 64)
		c.Int(value)
		return err == nil
	case Float32:
		value, err := strconv.ParseFloat(text, 32)
		c.Float32(float32(value))
		return err == nil
	case Float64:
		value, err := strconv.ParseFloat(text, 64)
		c.Float64(value)
		return err == nil
	case Decimal:
		value, ok := parseDecimal(text, c.Type.Scale)
		return ok && c.Decimal(value) == nil
	case Date:
		timestamp, ok := model.ParseISOTimestamp(text)
		c.Int(timestamp.Unix() / secondsPerDay)
		return ok && timestamp.Unix()%secondsPerDay == 0 && timestamp.Nanosecond() == 0
	case Timestamp, TimestampTZ:
		timestamp, ok := model.ParseISOTimestamp(text)
		c.Int(timestamp.UnixMicro())
		return ok && timestamp.Nanosecond()%1000 == 0
	case UUID:
		value, err := uuid.Parse(text)
		c.UUID(value)
		return err == nil
	case Binary:
		digits, prefixed := strings.CutPrefix(text, `\x`)
		value, err := hex.DecodeString(digits)
		c.Bytes(value)
		return prefixed && err == nil
	default:
		c.Bytes([]byte(text))
		return utf8.ValidString(text)
	}
}

// parseDecimal returns the unscaled value of plain digits, unless that needs rounding.
func parseDecimal(text string, scale int) (decimal128.Num, bool) {
	digits, negative := strings.CutPrefix(text, "-")
	whole, fraction, _ := strings.Cut(digits, ".")
	empty := whole == "" && fraction == ""
	whole, fraction = strings.TrimLeft(whole, "0"), strings.TrimRight(fraction, "0")
	var value decimal128.Num
	if empty || len(fraction) > scale || len(whole)+scale > MaxPrecision {
		return value, false
	}
	for _, run := range [2]string{whole, fraction} {
		for _, digit := range []byte(run) {
			if digit < '0' || digit > '9' {
				return value, false
			}
			value = value.Mul(decimal128.FromU64(10)).Add(decimal128.FromU64(uint64(digit - '0')))
		}
	}
	value = value.IncreaseScaleBy(int32(scale - len(fraction)))
	if negative {
		value = value.Negate()
	}
	return value, true
}
