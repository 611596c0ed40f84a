package udf

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/query/pg"
)

// numberFormat matches the formats of to_char that are supported: digits, groups and a
// point, with a sign and plain text around them.
var numberFormat = regexp.MustCompile(`^(FM)?([$€£ ]*)(S?)([90](?:[,G]?[90])*)?(?:([.D])([90]*))?(S|MI)?([% $€£]*)$`)

func formatNumber(a args) (string, error) {
	if a.text(1) == "" {
		return "", nil
	}
	format := numberFormat.FindStringSubmatch(strings.ToUpper(a.text(1)))
	// A point needs digits before it, and PostgreSQL drops what follows one without digits after it.
	if format == nil || format[4] == "" || (format[5] != "" && format[6] == "" && format[7]+format[8] != "") || (format[3] != "" && format[7] != "") {
		return "", pg.Errorf(pg.NotSupported, "number format %q is not supported; use FM, 9, 0, a comma, a point, S and MI", a.text(1))
	}
	compact, prefix, signBefore, wholeFormat, point, fractionFormat, signAfter, suffix :=
		format[1] != "", format[2], format[3], format[4], format[5], format[6], format[7], format[8]
	rounded, err := roundForFormat(a, len(fractionFormat))
	if err != nil {
		return "", err
	}
	printed, negative := strings.CutPrefix(rounded, "-")
	whole, fraction, _ := strings.Cut(printed, ".")
	if whole == "0" && fractionFormat != "" {
		whole = ""
	}
	if digitCount := strings.Count(wholeFormat, "9") + strings.Count(wholeFormat, "0"); len(whole) > digitCount {
		whole, fraction = strings.Repeat("#", digitCount), strings.Repeat("#", len(fraction))
	}
	digits := fillDigits(wholeFormat, whole)
	if compact {
		forced := strings.LastIndex(fractionFormat, "0") + 1
		fraction = fraction[:max(forced, len(strings.TrimRight(fraction, "0")))]
		if digits == "" && fraction == "" {
			digits = "0"
		}
	}
	padding, blank := strings.Repeat(" ", len(wholeFormat)-min(len(digits), len(wholeFormat))), " "
	if compact {
		padding, blank = "", ""
	}
	if point != "" && (fractionFormat != "" || strings.HasPrefix(whole, "#")) {
		digits += "." + fraction
	}
	sign := blank
	if negative {
		sign = "-"
	} else if signBefore == "S" || signAfter == "S" {
		sign = "+"
	}
	if signAfter != "" {
		return prefix + padding + digits + sign + suffix, nil
	}
	return prefix + padding + sign + digits + suffix, nil
}

// roundForFormat formats the first argument, a float or a numeric as text, with scale digits after
// the point.
func roundForFormat(a args, scale int) (string, error) {
	var value float64
	reliableDigits := 15
	switch number := a[0].(type) {
	case float32:
		value, reliableDigits = float64(number), 6
	case float64:
		value = number
	default:
		exact, _, err := pg.ParseNumeric(a.text(0))
		if err != nil {
			return "", err
		}
		return pg.Round(exact, scale), nil
	}
	wholeDigits := len(strconv.FormatFloat(math.Abs(value), 'f', 0, 64))
	if math.IsNaN(value) || math.IsInf(value, 0) || (scale > 0 && wholeDigits+scale > reliableDigits) {
		return "", pg.Errorf(pg.NotSupported, "to_char of a float that is not finite, or to more than %d digits, is not supported; cast it to numeric", reliableDigits)
	}
	return strconv.FormatFloat(value, 'f', scale, 64), nil
}

// fillDigits writes digits into the end of a format, with zeros from its first 0 on.
func fillDigits(format, digits string) string {
	filled, firstZero := "", strings.Index(format, "0")
	for i := len(format) - 1; i >= 0 && (digits != "" || (firstZero >= 0 && i >= firstZero)); i-- {
		switch last := len(digits) - 1; {
		case format[i] == ',' || format[i] == 'G':
			filled = "," + filled
		case last >= 0:
			filled, digits = digits[last:]+filled, digits[:last]
		default:
			filled = "0" + filled
		}
	}
	return filled
}
