package files

import (
	"context"
	"fmt"
	"strings"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
)

// A columnProfile holds the common properties of the values seen in a text column.
type columnProfile struct {
	*column
	formats    valueFormat
	allowedSQL string // SQL for the formats that a row allows for the value
	seen       bool
	example    string // a value, preferably one that is not plain digits

	declared *parts.Type
	unnamed  bool
	// exclusiveFormats has the decimal marks and date orders that some value has without the other.
	exclusiveFormats valueFormat
	// integerDigits and scale are the maximum digit counts before and after a decimal point (index
	// 0), a decimal comma (index 1) and the point after any exponent is applied (index 2).
	integerDigits, scale [3]int
}

// isUndecided reports whether more values could change the column's type.
func (f *columnProfile) isUndecided() bool { return f.formats&^lexicalProperties != 0 }

// profileColumns narrows profiles by the first limit rows of raw, or by all if limit is 0.
func (b *batch) profileColumns(ctx context.Context, raw string, profiles []*columnProfile, limit int) error {
	for _, lenient := range []bool{false, true} {
		var open []*columnProfile
		for _, f := range profiles {
			if f.isUndecided() && f.Lenient == lenient {
				open = append(open, f)
			}
		}
		if len(open) == 0 {
			continue
		}
		if err := b.profileWithGrammar(ctx, grammar{b.options.DateFormat, lenient}, raw, open, limit); err != nil {
			return err
		}
	}
	return nil
}

func (b *batch) profileWithGrammar(ctx context.Context, g grammar, raw string, profiles []*columnProfile, limit int) error {
	rows, err := b.engine.DB().QueryContext(ctx, profileSQL(g, raw, profiles, limit))
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var i int
		var found columnProfile
		if err := rows.Scan(&i, &found.formats, &found.exclusiveFormats, &found.example,
			&found.integerDigits[0], &found.scale[0], &found.integerDigits[1], &found.scale[1], &found.integerDigits[2], &found.scale[2]); err != nil {
			return err
		}
		f := profiles[i]
		f.exclusiveFormats |= found.exclusiveFormats
		f.seen, f.formats, f.example, f.integerDigits, f.scale = true, f.formats&found.formats, found.example, found.integerDigits, found.scale
	}
	return rows.Err()
}

// profileSQL unpivots the columns into one, so that the statement does not grow with the number of
// columns times the number of formats.
func profileSQL(g grammar, raw string, profiles []*columnProfile, limit int) string {
	values, allowed := make([]string, len(profiles)), make([]string, len(profiles))
	var candidates valueFormat
	for i, f := range profiles {
		values[i], allowed[i] = f.textExpr(), fmt.Sprintf("%d & %s", f.formats, f.allowedSQL)
		candidates |= f.formats
	}
	var tests []string
	for f := valueFormat(1); f <= candidates; f <<= 1 {
		if candidates&f != 0 {
			isMatch := g.matchSQL(f, "v")
			if f == floating && !g.lenient {
				isMatch = "case when " + isMatch + " then " + fitsDoubleSQL("v") + " else false end"
			}
			tests = append(tests, fmt.Sprintf("case when allowed & %d = 0 then 0 when %s then %[1]d else 0 end", f, isMatch))
		}
	}
	if limit > 0 {
		raw = fmt.Sprintf("(from %s limit %d)", raw, limit)
	}
	plain := "cast(try_cast(v as bigint) as text) = v"
	wholePoint, scalePoint := digitCountSQL("v", ".")
	wholeComma, scaleComma := digitCountSQL("v", ",")
	wholeScientific, scaleScientific := scientificDigitCountSQL("v")
	ifExponent := func(count, otherwise string) string {
		return fmt.Sprintf("case when formats & %d <> 0 and (contains(v, 'e') or contains(v, 'E')) then %s else %s end", scientific, count, otherwise)
	}
	exclusive := func(pair valueFormat) string {
		return fmt.Sprintf("case when formats & %d <> %[1]d then formats & %[1]d else 0 end", pair)
	}
	// A double holds any integer of up to 15 digits.
	plainFormats := fmt.Sprintf("case when strlen(ltrim(v, '-')) <= 15 then %d else %d end", integerFormats, integerFormats&^floating)
	return fmt.Sprintf(`select i, bit_and(formats), bit_or(%s + %s), coalesce(min(v) filter (plain is not true), min(v)),
			max(%s), max(%s), max(%s), max(%s), max(%s), max(%s)
		from (select i, v, plain, case when plain and %t then allowed & %s else %s end as formats
			from (select i, allowed, trim(written) as v, %s as plain from (
				select unnest(range(%d)) as i, unnest([%s]) as allowed, unnest([%s]) as written from %s as raw))
			where v <> '')
		group by i`,
		exclusive(decimalPoint|decimalComma), exclusive(dayFirst|monthFirst),
		wholePoint, scalePoint, wholeComma, scaleComma, ifExponent(wholeScientific, wholePoint), ifExponent(scaleScientific, scalePoint),
		!g.lenient && g.dateFormat == "", plainFormats, strings.Join(tests, " + "),
		plain, len(profiles), strings.Join(allowed, ", "), strings.Join(values, ", "), raw)
}

// textExpr returns the expression for the column's raw value as text.
func (c *column) textExpr() string {
	text := "cast(raw." + sqltext.Name(c.Name) + " as text)"
	if c.Truncates {
		return `regexp_replace(` + text + `, '(:\d\d\.\d{6})\d+', '\1')`
	}
	return text
}
