package pg

import (
	"encoding/hex"
	"errors"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
	"uuid"
)

func invalidInputError(typeName, text string) error {
	return Errorf(InvalidText, "invalid input syntax for type %s: %q", typeName, text)
}

// Input parses text as PostgreSQL parses a value of type t, and returns the value in PostgreSQL's
// output format, in UTC. Money is returned as a plain number.
func Input(text string, t Type, zone *time.Location) (string, error) {
	if t.Array {
		return inputArray(text, t.Element(), zone)
	}
	switch t.Kind {
	case Bool:
		return inputBool(text)
	case Int2, Int4, Int8, OID, Float4, Float8:
		return inputNumber(text, t)
	case Numeric:
		return inputNumeric(text, t)
	case Money:
		plain := strings.NewReplacer("$", "", ",", "", "(", "-", ")", "").Replace(text)
		return inputNumeric(plain, Type{Precision: 19, Scale: 2})
	case Char, Varchar:
		return fitLength(text, t), nil
	case Name:
		if t == ByteChar {
			return FormatByteChar(ParseByteChar(text)), nil
		}
		return strings.ToValidUTF8(text[:min(len(text), maxNameBytes)], ""), nil
	case Date, Timestamp, TimestampTZ:
		micros, err := ParseTimestamp(text, t.Kind, zone)
		return string(AppendTimestamp(nil, micros, t.Kind, time.UTC)), err
	case Time:
		micros, err := ParseTime(text)
		return string(AppendTime(nil, micros)), err
	case Interval:
		span, err := ParseSpan(text, "second")
		return string(span.Append(nil)), err
	case Bytea:
		return inputBytes(text)
	case UUID:
		id, err := uuid.Parse(strings.ReplaceAll(strings.Trim(text, "{}"), "-", ""))
		if err != nil || !uuidSyntax.MatchString(text) {
			return "", invalidInputError("uuid", text)
		}
		return id.String(), nil
	case JSON, JSONB:
		return inputJSON(text, t.Kind)
	case Inet:
		return inputAddress(text)
	case Enum:
		if labels := t.Labels(); labels != nil && !slices.Contains(labels, text) {
			return "", Errorf(InvalidText, "invalid input value for enum: %q", text)
		}
	case Other, Record:
		return "", Errorf(NotSupported, "values of type %s can only be selected; cast them to text", t)
	}
	return text, nil
}

const maxNameBytes = 63

var (
	uuidSyntax  = regexp.MustCompile(`^(?:(?:\w{4}-?){7}\w{4}|\{(?:\w{4}-?){7}\w{4}\})$`)
	octalSyntax = regexp.MustCompile(`^\\[0-7]{3}$`)
	// shortAddress matches the IPv4 forms that omit octets or pad them with zeros.
	shortAddress = regexp.MustCompile(`^(?:\d+\.){0,2}\d+/\d+$|^[\d./]*\b0\d[\d./]*$`)
)

// ParseByteChar returns the byte that text stands for as a "char".
func ParseByteChar(text string) byte {
	if octalSyntax.MatchString(text) {
		return (text[1]-'0')<<6 | (text[2]-'0')<<3 | (text[3] - '0')
	}
	return (text + "\x00")[0]
}

// FormatByteChar formats a "char".
func FormatByteChar(value byte) string {
	switch {
	case value == 0:
		return ""
	case value >= utf8.RuneSelf:
		return `\` + strconv.FormatUint(uint64(value), 8)
	}
	return string(rune(value))
}

var labelSyntax = regexp.MustCompile(`'((?:[^']|'')*)'`)

// Labels lists an enum's labels in order, or nil if the source did not report them.
func (t Type) Labels() []string {
	var labels []string
	for _, match := range labelSyntax.FindAllStringSubmatch(t.Native, -1) {
		labels = append(labels, strings.ReplaceAll(match[1], "''", "'"))
	}
	return labels
}

func inputArray(text string, element Type, zone *time.Location) (string, error) {
	elements, err := ParseArray(text)
	for _, value := range elements {
		if value != nil && err == nil {
			*value, err = Input(*value, element, zone)
		}
	}
	return FormatArray(elements), err
}

func inputBool(text string) (string, error) {
	switch word := strings.ToLower(strings.TrimSpace(text)); {
	case word == "":
	case word == "1" || word == "on" || strings.HasPrefix("true", word) || strings.HasPrefix("yes", word):
		return "t", nil
	case word == "0" || word == "of" || word == "off" || strings.HasPrefix("false", word) || strings.HasPrefix("no", word):
		return "f", nil
	}
	return "", invalidInputError("boolean", text)
}

var bitSizes = map[Kind]int{Int2: 16, Int4: 32, Int8: 64, OID: 33, Float4: 32, Float8: 64}

func inputNumber(text string, t Type) (printed string, err error) {
	if bits := bitSizes[t.Kind]; t.Kind == Float4 || t.Kind == Float8 {
		var value float64
		value, err = strconv.ParseFloat(strings.ReplaceAll(strings.TrimSpace(text), "_", "?"), bits) // only Go allows _
		printed = string(AppendFloat(nil, value, bits))
		mantissa, _, _ := strings.Cut(strings.ToLower(text), "e")
		if strings.Contains(mantissa, "0x") {
			return "", Errorf(NotSupported, "hexadecimal input %q is not supported for type %s", text, t)
		} else if err == nil && value == 0 && strings.ContainsAny(mantissa, "123456789") {
			err = strconv.ErrRange
		}
	} else {
		var value int64
		value, err = strconv.ParseInt(strings.TrimSpace(text), 10, bits)
		if t.Kind == OID && value < math.MinInt32 {
			err = strconv.ErrRange
		} else if t.Kind == OID {
			value &= math.MaxUint32
		}
		printed = strconv.FormatInt(value, 10)
	}
	switch {
	case errors.Is(err, strconv.ErrRange):
		return "", Errorf(OutOfRange, "value %q is out of range for type %s", text, t)
	case err != nil:
		return "", invalidInputError(t.String(), text)
	}
	return printed, nil
}

// fitLength truncates text to the length of t, and pads it if t has a fixed length.
func fitLength(text string, t Type) string {
	switch missing := t.Precision - utf8.RuneCountInString(text); {
	case t.Precision > 0 && missing < 0:
		return string([]rune(text)[:t.Precision])
	case t.Kind == Char && missing > 0:
		return text + strings.Repeat(" ", missing)
	}
	return text
}

func inputBytes(text string) (string, error) {
	if digits, ok := strings.CutPrefix(text, `\x`); ok {
		value, err := hex.DecodeString(strings.Join(strings.Fields(digits), ""))
		if err != nil {
			return "", Errorf(InvalidParameter, "invalid hexadecimal data: %q", text)
		}
		return `\x` + hex.EncodeToString(value), nil
	}
	var value []byte
	for i := 0; i < len(text); i++ {
		c := text[i]
		if strings.HasPrefix(text[i:], `\\`) {
			i++
		} else if c == '\\' {
			octal, err := strconv.ParseUint(text[i+1:min(i+4, len(text))], 8, 8)
			if err != nil || i+4 > len(text) {
				return "", invalidInputError("bytea", text)
			}
			c, i = byte(octal), i+3
		}
		value = append(value, c)
	}
	return `\x` + hex.EncodeToString(value), nil
}

// ParseAddress parses an inet value.
func ParseAddress(text string) (netip.Prefix, error) {
	if address, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(address, address.BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil && shortAddress.MatchString(text) {
		return prefix, Errorf(NotSupported, "address %q is not supported; write four octets without leading zeros", text)
	} else if err != nil {
		return prefix, invalidInputError("inet", text)
	}
	return prefix, nil
}

func inputAddress(text string) (string, error) {
	prefix, err := ParseAddress(text)
	if prefix.IsSingleIP() {
		return prefix.Addr().String(), err
	}
	return prefix.String(), err
}
