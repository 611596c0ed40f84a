package files

import (
	"slices"
	"strings"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
)

// formatsByKind maps a declared type to the formats that its values may have.
var formatsByKind = map[parts.Kind]valueFormat{
	parts.Bool: boolean, parts.UUID: uuidFormat, parts.Float64: numbers &^ scientific,
	parts.Int32: decimalPoint | decimalComma, parts.Int64: decimalPoint | decimalComma, parts.Decimal: numbers &^ floating,
	parts.Date: dates &^ isoZoned, parts.Timestamp: dates &^ isoZoned, parts.TimestampTZ: dates,
}

// An ambiguityError reports that a column's values can be parsed in two ways.
type ambiguityError struct {
	*columnProfile
	reason string
}

func (e *ambiguityError) Error() string { return e.reason }

const (
	ambiguousNumber = "could have a decimal point or a decimal comma; set `decimal: \".\"` or `decimal: \",\"`"
	ambiguousDate   = "could have its day or its month first; set `date_format: \"%d/%m/%Y\"` or `\"%m/%d/%Y\"`, with its own separators"
	ambiguousYear   = "has a year of two digits; set `date_format:`, such as \"%d/%m/%y\", or declare it text in `columns:`"
)

// resolveTypes sets the format and type of each column.
func (b *batch) resolveTypes(profiles []*columnProfile) error {
	// A format that is unambiguous in one column resolves the ambiguity in the others.
	var unambiguous valueFormat
	for _, f := range profiles {
		marked := f.formats&(decimalPoint|decimalComma) == decimalPoint && f.scale[0] > 0 ||
			f.formats&(decimalPoint|decimalComma) == decimalComma && f.scale[1] > 0
		if marked {
			unambiguous |= f.formats & (decimalPoint | decimalComma)
		}
		if order := f.formats & (dayFirst | monthFirst); f.seen && order != dayFirst|monthFirst {
			unambiguous |= order
		}
	}
	semicolons := b.format == model.CSV && b.files[0].csv.delimiter == ';'
	if b.options.Decimal == "," {
		unambiguous = unambiguous&^decimalPoint | decimalComma
	}
	for _, f := range profiles {
		if reason := f.chooseFormat(unambiguous, semicolons); reason != "" && !slices.Contains(b.unused, f.Name) {
			return &ambiguityError{f, reason}
		} else if reason != "" {
			f.Format, f.declared = 0, nil
		}
		if b.options.DateFormat == "" {
			f.Format &^= declaredDate
		}
		f.Type, f.Dropped = f.columnType(), f.unnamed && !f.seen && f.declared == nil
		if f.Type.Kind == parts.Text && f.Format != blank {
			f.Format = 0
		}
	}
	return nil
}

// chooseFormat sets f.Format, or returns the reason that it is ambiguous.
func (f *columnProfile) chooseFormat(unambiguous valueFormat, semicolons bool) (reason string) {
	formats := f.formats &^ (lexicalProperties | blank)
	if !f.seen && f.declared == nil {
		f.Format = blank
		return ""
	}
	if !f.seen {
		f.Format = f.fallbackFormats(unambiguous)
		return ""
	}
	disambiguate := func(a, b valueFormat) bool {
		if only := unambiguous & (a | b); formats&(a|b) == a|b && (only == a || only == b) {
			formats &^= (a | b) &^ only
		}
		return formats&(a|b) != a|b
	}
	// In a comma- or tab-delimited file, 1.234 is not 1234.
	onlyPoints := f.formats&noComma != 0 && (f.formats&noPoint != 0 || !semicolons)
	switch {
	case !disambiguate(decimalPoint, decimalComma) && !onlyPoints:
		return ambiguousNumber
	case formats&declaredDate != 0:
		formats = declaredDate
	case !disambiguate(dayFirst, monthFirst):
		return ambiguousDate
	case formats&-formats == shortYear:
		return ambiguousYear
	}
	if f.Format = formats & -formats; f.declared != nil && f.Format == 0 {
		f.Format = f.fallbackFormats(unambiguous)
	} else if f.declared == nil && f.mayBeIdentifier(unambiguous) {
		f.Format = 0
	}
	return ""
}

// fallbackFormats returns the formats to try on a declared column whose values have none in common.
// The read then finds the first value that matches none of them, so no two may conflict.
func (f *columnProfile) fallbackFormats(unambiguous valueFormat) valueFormat {
	formats := boolean | uuidFormat | declaredDate | isoDate | isoZoned | namedMonth
	// The column's other values take precedence, so that none of them is reported as the invalid one.
	for _, pair := range []valueFormat{decimalPoint | decimalComma, dayFirst | monthFirst} {
		if own := f.exclusiveFormats & pair; own != 0 && own != pair {
			unambiguous = unambiguous&^pair | own
		}
	}
	if unambiguous&(decimalPoint|decimalComma) == decimalComma {
		formats |= decimalComma
	} else {
		formats |= decimalPoint | floating | scientific
	}
	if order := unambiguous & (dayFirst | monthFirst); order != dayFirst|monthFirst {
		formats |= order
	}
	return formats & formatsByKind[f.declared.Kind]
}

// mayBeIdentifier reports whether the values are digit groups with no fraction, as in 555 123 456
// and 192.168.100.200, in a file whose other numbers do not use that thousands separator.
func (f *columnProfile) mayBeIdentifier(unambiguous valueFormat) bool {
	if f.Format == decimalComma {
		return f.scale[1] == 0 && strings.Trim(f.example, "-−0123456789") != "" && unambiguous&decimalComma == 0
	}
	return f.Format == decimalPoint && f.scale[0] == 0 && strings.Trim(f.example, "-−0123456789,") != "" && unambiguous&decimalComma == 0
}

func (f *columnProfile) columnType() parts.Type {
	if f.declared != nil && (f.declared.Kind != parts.Decimal || f.declared.Precision > 0) {
		return *f.declared
	}
	switch {
	case f.declared != nil || f.Format == decimalPoint || f.Format == decimalComma || f.Format == scientific:
		return f.numberType()
	case f.Format == boolean:
		return parts.Type{Kind: parts.Bool}
	case f.Format == floating:
		return parts.Type{Kind: parts.Float64}
	case f.Format == isoZoned:
		return parts.Type{Kind: parts.TimestampTZ}
	case f.Format&dates != 0 && f.formats&noTimeOfDay != 0:
		return parts.Type{Kind: parts.Date}
	case f.Format&dates != 0:
		return parts.Type{Kind: parts.Timestamp}
	case f.Format == nested:
		return parts.Type{Kind: parts.Text, Native: "json"}
	default:
		return parts.Type{Kind: parts.Text}
	}
}

func (f *columnProfile) numberType() parts.Type {
	integerDigits, scale := f.integerDigits[0], f.scale[0]
	if f.Format == decimalComma {
		integerDigits, scale = f.integerDigits[1], f.scale[1]
	} else if f.Format&scientific != 0 {
		integerDigits, scale = max(f.integerDigits[2], 0), f.scale[2]
	}
	switch {
	case scale == 0 && f.formats&fitsBigint != 0 && f.declared == nil:
		return parts.Type{Kind: parts.Int64}
	case integerDigits+scale <= parts.MaxIntPrecision:
		return parts.Type{Kind: parts.Decimal, Precision: parts.MaxIntPrecision, Scale: scale}
	case integerDigits+scale <= parts.MaxPrecision || f.declared != nil:
		return parts.Type{Kind: parts.Decimal, Precision: parts.MaxPrecision, Scale: min(scale, parts.MaxPrecision)}
	default:
		return parts.Type{Kind: parts.Text}
	}
}
