package pg

import (
	"bytes"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// AppendFloat appends a float of 32 or 64 bits.
func AppendFloat(out []byte, value float64, bits int) []byte {
	switch {
	case math.IsNaN(value):
		return append(out, "NaN"...)
	case math.IsInf(value, 1):
		return append(out, "Infinity"...)
	case math.IsInf(value, -1):
		return append(out, "-Infinity"...)
	}
	small, large := 1e-4, 1e15
	if bits == 32 {
		small, large = float64(float32(1e-4)), 1e6
	}
	if size := math.Abs(value); size != 0 && (size < small || size >= large) {
		return appendExponential(out, value, bits)
	}
	return strconv.AppendFloat(out, value, 'f', -1, bits)
}

// appendExponential appends the shortest text that is nearer to value than to any other float. Go
// also accepts a text that lies exactly halfway, which only occurs where floats are integers.
func appendExponential(out []byte, value float64, bits int) []byte {
	shortest := strconv.AppendFloat(out, value, 'e', -1, bits)
	mantissaBits := 53
	if bits == 32 {
		mantissaBits = 24
	}
	_, exponent := math.Frexp(value)
	if exponent <= mantissaBits || exponent > 4*mantissaBits {
		return shortest
	}
	halfStep := new(big.Rat).SetFloat64(math.Ldexp(1, exponent-mantissaBits-1))
	text := string(shortest[len(out):])
	for digits := strings.Index(strings.TrimPrefix(text, "-"), "e") - 2; ; digits++ {
		distance, _ := new(big.Rat).SetString(text)
		if distance.Sub(distance, new(big.Rat).SetFloat64(value)).Abs(distance).Cmp(halfStep) < 0 {
			return append(out, text...)
		}
		text = strconv.FormatFloat(value, 'e', digits+1, 64)
	}
}

// AppendApproximate appends a numeric that is accurate to 15 digits. A shorter value is zero-padded
// as PostgreSQL pads a quotient, unless variableScale is set.
func AppendApproximate(out []byte, value float64, variableScale bool) []byte {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return AppendFloat(out, value, 64)
	}
	var buffer [32]byte
	digits := strconv.AppendFloat(buffer[:0], value, 'e', 14, 64)
	mantissa, exponent, _ := bytes.Cut(digits, []byte("e"))
	if !variableScale && !bytes.HasSuffix(mantissa, []byte("00")) {
		return strconv.AppendFloat(out, value, 'f', -1, 64)
	}
	rounded, _ := strconv.ParseFloat(string(digits), 64)
	start := len(out)
	out = strconv.AppendFloat(out, rounded+0, 'f', -1, 64) // adding zero drops the sign of -0
	if variableScale {
		return out
	}
	power, _ := strconv.Atoi(string(exponent))
	scale := 16 - 4*(power>>2)
	if rounded == 0 || math.Abs(rounded) == 1 {
		scale = 20
	}
	point := bytes.IndexByte(out[start:], '.')
	if point < 0 && scale > 0 {
		point = len(out) - start
		out = append(out, '.')
	}
	for point >= 0 && len(out)-start-point-1 < scale {
		out = append(out, '0')
	}
	return out
}

// AppendScaled appends the digits of an unscaled integer, with scale digits after the decimal
// point.
func AppendScaled(out []byte, negative bool, digits []byte, scale int, variableScale bool) []byte {
	if negative {
		out = append(out, '-')
	}
	whole := len(digits) - scale
	if whole > 0 {
		out = append(out, digits[:whole]...)
	} else {
		out = append(out, '0')
	}
	if scale == 0 {
		return out
	}
	out = append(out, '.')
	for ; whole < 0; whole++ {
		out = append(out, '0')
	}
	out = append(out, digits[whole:]...)
	if variableScale {
		out = bytes.TrimSuffix(bytes.TrimRight(out, "0"), []byte("."))
	}
	return out
}

var numericSyntax = regexp.MustCompile(`^[+-]?(?:\d+\.?(\d*)|\.(\d+))(?:[eE]([+-]?\d{1,3}))?$`)

// ParseNumeric parses a finite number, and returns the scale that it was written with.
func ParseNumeric(text string) (value *big.Rat, scale int, err error) {
	trimmed := strings.TrimSpace(text)
	match := numericSyntax.FindStringSubmatch(trimmed)
	if match == nil {
		if special, err := strconv.ParseFloat(trimmed, 64); err == nil && (math.IsNaN(special) || math.IsInf(special, 0)) {
			return nil, 0, Errorf(NotSupported, "numeric cannot hold %s; cast it to double precision", trimmed)
		}
		return nil, 0, invalidInputError("numeric", text)
	}
	exponent, _ := strconv.Atoi(match[3])
	value, _ = new(big.Rat).SetString(trimmed)
	return value, max(0, len(match[1])+len(match[2])-exponent), nil
}

// Round formats value with scale digits after the decimal point, rounding ties away from zero.
func Round(value *big.Rat, scale int) string {
	text := value.FloatString(scale)
	if strings.Trim(text, "-0.") == "" {
		return strings.TrimPrefix(text, "-")
	}
	return text
}

// NumericOf returns the narrowest type that can represent the numeric text.
func NumericOf(text string) Type {
	whole, fraction, _ := strings.Cut(strings.TrimLeft(text, "-0"), ".")
	return Type{Kind: Numeric, Precision: max(1, len(whole)+len(fraction)), Scale: len(fraction)}
}

func inputNumeric(text string, t Type) (string, error) {
	value, scale, err := ParseNumeric(text)
	if err != nil {
		return "", err
	}
	if t.Precision == 0 {
		return Round(value, scale), nil
	}
	rounded := Round(value, t.Scale)
	if roundedValue, _ := new(big.Rat).SetString(rounded); t.VariableScale && roundedValue.Cmp(value) != 0 {
		return "", Errorf(OutOfRange, "%s has more than %d digits after the decimal point; cast it to numeric(p, s)", text, t.Scale)
	}
	if NumericOf(rounded).Precision > t.Precision {
		return "", Errorf(OutOfRange, "numeric field overflow: %s does not fit numeric(%d,%d)", text, t.Precision, t.Scale)
	}
	return rounded, nil
}

// FormatMoney formats an amount that has two digits after the decimal point.
func FormatMoney(amount string) string {
	amount, negative := strings.CutPrefix(amount, "-")
	for i := len(amount) - len("000.00"); i > 0; i -= 3 {
		amount = amount[:i] + "," + amount[i:]
	}
	if negative {
		return "-$" + amount
	}
	return "$" + amount
}

// DefaultScale is the scale of a numeric that is parsed from text with no declared scale.
const DefaultScale = 12
