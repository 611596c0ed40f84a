package translate

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/pg"
)

func null(t pg.Type) expr {
	if t.Kind == pg.Unknown {
		return expr{sql: "null", constant: true, null: true}
	}
	if t == numeric {
		t.Precision = 1 // NULL needs no digits, and must not widen the common type
	}
	t = withDefaultPrecision(t)
	return expr{sql: cast("null", duckType(t)), typ: t, constant: true, null: true}
}

func integer(value int) expr { return constant(strconv.Itoa(value), int4) }

// defaultToText coerces an untyped literal to text.
func (b *binder) defaultToText(e expr) expr {
	if e.typ.Kind == pg.Unknown {
		return b.coerce(e, text)
	}
	return e
}

// constant builds an expression from value, which is in the format that pg.Input returns.
func constant(value string, t pg.Type) expr {
	e := expr{typ: t, constant: true, text: value}
	switch {
	case t.Array:
		return constantArray(value, t.Element())
	case t.Kind == pg.Bool:
		e.sql = strconv.FormatBool(value == "t")
	case t.Kind == pg.Int4 || t.Kind == pg.Int2:
		if e.sql = value; value[0] == '-' {
			e.sql = "(" + value + ")"
		}
		if value == "-2147483648" { // DuckDB negates the bigint 2147483648
			e.sql = cast(value, "integer")
		}
	case t.Kind == pg.Numeric && t.Precision == 0 && !t.Approximate:
		if t = pg.NumericOf(value); t.Precision > parts.MaxPrecision {
			fail(pg.OutOfRange, "%s has more than %d digits; cast it to double precision", value, parts.MaxPrecision)
		}
		return constant(value, t)
	case t.Kind == pg.Interval:
		span := must(pg.ParseSpan(value, "second"))
		e.sql = cast(quote(fmt.Sprintf("%d months %d days %d microseconds", span.Months, span.Days, span.Micros)), "interval")
	case duckType(t) == "varchar":
		e.sql = quote(value)
	default:
		e.sql = cast(engine.Literal(value, t.StoredType()), duckType(t))
	}
	return e
}

func constantArray(value string, element pg.Type) expr {
	texts := must(pg.ParseArray(value))
	if element.Kind == pg.Numeric && element.Precision == 0 {
		element.Precision = 1
		for _, text := range texts {
			if text != nil {
				element = widerNumeric(element, pg.NumericOf(*text))
			}
		}
		element.VariableScale = true
	}
	e := list(element, mapSlice(texts, func(text *string) expr {
		if text == nil {
			return null(element)
		}
		return constant(*text, element)
	}))
	e.constant, e.text = true, value
	return e
}

func list(element pg.Type, elements []expr) expr {
	t := listOf(element)
	return expr{sql: cast("["+joinSQL(elements, ", ")+"]", duckType(t)), typ: t, elements: append([]expr{}, elements...)}
}

func listOf(element pg.Type) pg.Type {
	if element.Array || element.Kind == pg.Record {
		failUnsupported("an array of %s", element)
	}
	return element.List()
}

func (b *binder) array(elements []expr) expr {
	if len(elements) == 0 {
		fail("42P18", "cannot determine type of empty array; cast it, as in ARRAY[]::integer[]")
	}
	return list(elements[0].typ, elements)
}

func (b *binder) literal(node *ast.A_Const) expr {
	b.setErrorPosition(node.Location)
	switch value := node.Val.(type) {
	case nil:
		return null(pg.Type{})
	case *ast.A_Const_Ival:
		return integer(int(value.Ival.Ival))
	case *ast.A_Const_Boolval:
		return constant(strconv.FormatBool(value.Boolval.Boolval)[:1], boolean)
	case *ast.A_Const_Sval:
		return untyped(value.Sval.Sval)
	case *ast.A_Const_Fval:
		digits := strings.ReplaceAll(value.Fval.Fval, "_", "")
		if integerValue, err := strconv.ParseInt(digits, 10, 64); err == nil && integerValue == int64(int32(integerValue)) {
			return integer(int(integerValue))
		} else if err == nil {
			return constant(strconv.FormatInt(integerValue, 10), bigint)
		}
		if exact := must(pg.Input(digits, numeric, nil)); pg.NumericOf(exact).Precision > parts.MaxPrecision && strings.ContainsAny(digits, "eE") {
			return constant(must(pg.Input(digits, float8, nil)), pg.Type{Kind: pg.Numeric, Approximate: true, VariableScale: true})
		}
		return b.parseConstant(digits, numeric)
	}
	failUnsupported("a bit string")
	return expr{}
}

func untyped(value string) expr {
	if !isValidText(value) {
		fail(pg.InvalidCharacter, "a value is not valid UTF-8, or contains a NUL byte")
	}
	return expr{sql: quote(value), constant: true, text: value}
}

var daysFromToday = map[string]int{"yesterday": -1, "today": 0, "tomorrow": 1}

// parseConstant parses value as a constant of type t.
func (b *binder) parseConstant(value string, t pg.Type) expr {
	if word := strings.ToLower(value); t.Kind.IsDateOrTimestamp() && !t.Array {
		if days, ok := daysFromToday[word]; ok {
			b.plan.Volatile, value = true, b.Now.In(b.Zone).AddDate(0, 0, days).Format(time.DateOnly)
		} else if word == "now" {
			return b.cast(b.now(), t)
		}
	}
	if t.Approximate && !t.Array {
		return constant(must(pg.Input(value, float8, nil)), t)
	}
	return constant(must(pg.Input(value, t, b.Zone)), t)
}

func (b *binder) parameter(ref *ast.ParamRef) expr {
	b.setErrorPosition(ref.Location)
	number := int(ref.Number)
	if number < 1 || number > maxParams || b.inView || (number > len(b.Params) && !b.Describe) {
		fail(pg.UndefinedParameter, "there is no parameter $%d", number)
	}
	for len(b.plan.Params) < number {
		b.plan.Params = append(b.plan.Params, pg.Type{})
	}
	e := null(pg.Type{})
	if !b.Describe && !b.Params[number-1].Null {
		e = untyped(b.Params[number-1].Text)
	}
	e.param = number
	if t := b.plan.Params[number-1]; t.Kind != pg.Unknown {
		return b.coerce(e, t)
	}
	return e
}

func (b *binder) now() expr {
	b.plan.Volatile = true
	return timestampConstant(b.Now.UnixMicro(), timestampTZ)
}

func timestampConstant(micros int64, t pg.Type) expr {
	return constant(string(pg.AppendTimestamp(nil, micros, t.Kind, time.UTC)), t)
}

func valueFunctionName(node *ast.SQLValueFunction) string {
	return strings.ToLower(strings.TrimSuffix(strings.TrimPrefix(node.Op.String(), "SVFOP_"), "_N"))
}

func (b *binder) valueFunction(node *ast.SQLValueFunction) expr {
	name := pg.Type{Kind: pg.Name}
	switch word := valueFunctionName(node); word {
	case "current_date":
		return b.cast(b.now(), date)
	case "current_timestamp":
		return b.roundSeconds(b.now(), int(node.Typmod))
	case "localtimestamp":
		return b.roundSeconds(b.cast(b.now(), timestamp), int(node.Typmod))
	case "localtime":
		return b.roundSeconds(b.cast(b.now(), pg.Type{Kind: pg.Time}), int(node.Typmod))
	case "current_role", "current_user", "user", "session_user":
		return b.currentUser()
	case "current_catalog":
		return constant("larder", name)
	case "current_schema":
		return constant("public", name)
	default:
		failUnsupported("%s", word)
		return expr{}
	}
}

func (b *binder) currentUser() expr {
	if b.inView && !b.inRule {
		fail(pg.NotSupported, "a definition cannot depend on the user, because its cache is shared; give the role a row filter")
	}
	if b.User == "" {
		return constant("larder", pg.Type{Kind: pg.Name})
	}
	return constant(b.User, pg.Type{Kind: pg.Name})
}

// convertLossless formats the constant value as type t, and reports whether the conversion is
// lossless.
func convertLossless(value expr, t pg.Type) (string, bool) {
	from := value.typ
	if !value.constant || value.null || from.Array || from.Approximate {
		return "", false
	}
	switch {
	case t.Kind.IsNumber() && t.Kind <= pg.Numeric && from.Kind.IsNumber() && from.Kind <= pg.Numeric:
		exact := value.text
		if strings.Contains(exact, ".") {
			exact = strings.TrimSuffix(strings.TrimRight(exact, "0"), ".")
		}
		t.VariableScale = true
		converted, err := pg.Input(exact, t, nil)
		return converted, err == nil
	case t.Kind.IsDateOrTimestamp() && (len(value.text) < len(time.DateOnly) || value.text[4] != '-' || strings.HasSuffix(value.text, "BC")):
		return "", false // not every source supports such years
	case t.Kind == pg.Date && from.Kind == pg.Timestamp:
		return strings.CutSuffix(value.text, " 00:00:00")
	}
	return value.text, from.Kind == t.Kind || (from.Kind.IsText() && t.Kind.IsText())
}
