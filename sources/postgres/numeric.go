package postgres

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/larder-cache/larder/parts"
)

const (
	numericHeaderSize = 8
	numericNegative   = 0x4000
	numericBase       = 10_000
)

var powersOfTen = func() (powers [parts.MaxIntPrecision + 1]int64) {
	powers[0] = 1
	for i := 1; i < len(powers); i++ {
		powers[i] = powers[i-1] * 10
	}
	return powers
}()

// decodeNumeric decodes PostgreSQL's binary numeric: a digit count, the weight of the first digit,
// a sign, a display scale, and base-10,000 digits without leading or trailing zeros.
func decodeNumeric(target *parts.ColumnWriter, value []byte) error {
	weight, sign := int(int16(binary.BigEndian.Uint16(value[2:]))), binary.BigEndian.Uint16(value[4:])
	digits := value[numericHeaderSize:]
	count, narrow := len(digits)/2, target.Type.Precision <= parts.MaxIntPrecision
	switch {
	case sign&^numericNegative != 0:
		return newNumericRangeError(target, value)
	case count == 0 && narrow:
		target.Int(0)
		return nil
	case count == 0:
		return target.Decimal(decimal128.Num{})
	}
	// Checked first, so that nothing below can overflow.
	availableDigits := target.Type.Precision - target.Type.Scale - 4*weight
	if availableDigits < 4 && (availableDigits < 1 || int64(binary.BigEndian.Uint16(digits)) >= powersOfTen[availableDigits]) {
		return newNumericRangeError(target, value)
	}
	// The last digit may extend past the scale, but only with zeros.
	last, base := uint32(binary.BigEndian.Uint16(digits[2*count-2:])), int64(numericBase)
	shift := 4*(weight-count+1) + target.Type.Scale
	if shift < 0 {
		if shift <= -4 || last%uint32(powersOfTen[-shift]) != 0 {
			return newNumericRangeError(target, value)
		}
		last, base, shift = last/uint32(powersOfTen[-shift]), powersOfTen[4+shift], 0
	}
	leading := digits[:2*count-2]
	if narrow {
		var unscaled int64
		for ; len(leading) >= 2; leading = leading[2:] {
			unscaled = unscaled*numericBase + int64(binary.BigEndian.Uint16(leading))
		}
		if unscaled = (unscaled*base + int64(last)) * powersOfTen[shift]; sign == numericNegative {
			unscaled = -unscaled
		}
		target.Int(unscaled)
		return nil
	}
	var unscaled decimal128.Num
	for ; len(leading) >= 2; leading = leading[2:] {
		unscaled = unscaled.Mul(decimal128.FromI64(numericBase)).Add(decimal128.FromU64(uint64(binary.BigEndian.Uint16(leading))))
	}
	unscaled = unscaled.Mul(decimal128.FromI64(base)).Add(decimal128.FromU64(uint64(last))).Mul(decimal128.GetScaleMultiplier(shift))
	if sign == numericNegative {
		unscaled = unscaled.Negate()
	}
	return target.Decimal(unscaled)
}

func newNumericRangeError(target *parts.ColumnWriter, value []byte) error {
	var text string
	if err := pgtype.NewMap().Scan(pgtype.NumericOID, pgtype.BinaryFormatCode, value, &text); err != nil {
		return err
	}
	return target.UnrepresentableError(text)
}
