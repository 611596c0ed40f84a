package files

import "fmt"

// doublePattern matches a number of at most 17 significant digits, the most that a double needs.
// Several digits before an exponent more likely indicate an identifier, as in 12E3.
var doublePattern = func() string {
	pattern := `\d(\.\d{1,16})?[eE][-+]?[12]?\d?\d|0(\.0*\d{1,17}0*)?`
	for integerDigits := 1; integerDigits <= 15; integerDigits++ {
		pattern += fmt.Sprintf(`|[1-9]\d{%d}(\.\d{1,%d}0*)?`, integerDigits-1, 17-integerDigits)
	}
	return "-?(" + pattern + ")"
}()

// The functions in this file return SQL about v, a number that may have an exponent.

func mantissaSQL(v string) string { return "split_part(lower(" + v + "), 'e', 1)" }

func exponentSQL(v string) string {
	return "coalesce(try_cast(split_part(lower(" + v + "), 'e', 2) as smallint), 0)"
}

// scientificDigitCountSQL is digitCountSQL for the value written with no exponent. The scale is
// negative if the exponent appends zeros.
func scientificDigitCountSQL(v string) (integerDigits, scale string) {
	integerDigits, scale = digitCountSQL(mantissaSQL(v), ".")
	return "(" + integerDigits + " + " + exponentSQL(v) + ")", "(" + scale + " - " + exponentSQL(v) + ")"
}

func mantissaDigitsSQL(v string) string { return "translate(" + mantissaSQL(v) + ", '-+.', '')" }

func significantDigitsSQL(v string) string { return "trim(" + mantissaDigitsSQL(v) + ", '0')" }

// fitsScaleSQL returns the condition that v has only zeros beyond maxScale decimal places.
func fitsScaleSQL(v string, maxScale int) string {
	_, scale := scientificDigitCountSQL(v)
	return fmt.Sprintf("(%s = '' or %s - strlen(%s) + strlen(rtrim(%[3]s, '0')) <= %d)", significantDigitsSQL(v), scale, mantissaDigitsSQL(v), maxScale)
}

// fitsDoubleSQL returns the condition that the nearest double prints as the digits of v, in its
// shortest form or at the precision of v. That is always so for up to 15 digits. It costs
// several times as much as a read, so only type inference evaluates it.
func fitsDoubleSQL(v string) string {
	digits, double := significantDigitsSQL(v), "try_cast("+v+" as double)"
	return fmt.Sprintf("case when strlen(%s) <= 16 then true when cast(%s as text) = %[1]s then true when strlen(%[3]s) <= 15 then true when %[3]s = %[4]s then true else %[3]s = %[5]s end",
		v, double, digits, significantDigitsSQL("cast("+double+" as text)"),
		significantDigitsSQL("printf('%.' || least(greatest(strlen("+digits+") - 1, 0), 40) || 'e', "+double+")"))
}
