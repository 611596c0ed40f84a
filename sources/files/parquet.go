package files

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
)

// A conversion makes a Parquet column readable exactly, and with one type in all files.
type conversion int

const (
	noConversion   conversion = iota
	toMicroseconds            // checkParquetValues rejects a value that it would change
	toDouble                  // likewise
	toText                    // for a declared type
	toInferredText            // for decimals that no single declared precision holds
	toNull                    // for an unused column
)

// A columnOccurrence is a column in one schema.
type columnOccurrence struct {
	*parquetColumn
	file string
}

// prepareParquet chooses the conversion of each column.
func (b *batch) prepareParquet(ctx context.Context, files []*file) error {
	schemas, err := b.readParquetSchemas(ctx, files)
	if err != nil {
		return replacePaths(err, files)
	}
	var names []string
	occurrences := map[string][]columnOccurrence{}
	for _, schema := range schemas {
		for i, c := range schema.columns {
			name := strings.ToLower(c.name)
			if occurrences[name] = append(occurrences[name], columnOccurrence{&schema.columns[i], schema.firstFile}); len(occurrences[name]) == 1 {
				names = append(names, name)
			}
		}
	}
	for _, name := range names {
		if err := b.chooseConversions(occurrences[name]); err != nil {
			return err
		}
	}
	for _, f := range files {
		if err := f.extractWideDecimals(ctx, b.dir); err != nil {
			return err
		}
	}
	return nil
}

// chooseConversions sets the conversion of each occurrence of one column.
func (b *batch) chooseConversions(occurrences []columnOccurrence) error {
	name := occurrences[0].name
	declared, _ := model.ParseColumnType(b.options.Columns[name]) // the zero value if it is undeclared
	declaredKind := parts.Kind(declared.Kind)
	common, conflict := chooseCommonConversion(occurrences, declaredKind != "")
	needsConversion := common != noConversion || slices.ContainsFunc(occurrences, func(c columnOccurrence) bool { return c.hasNanoseconds() })
	if slices.Contains(b.unused, name) && (conflict != nil || needsConversion) {
		common, conflict = toNull, nil
	}
	for _, c := range occurrences {
		switch {
		case common == toNull:
			c.conversion = toNull
		case c.hasINT96 && declaredKind == parts.Text:
			c.conversion = toText
		case c.hasNanoseconds() && declaredKind != parts.Text && !declared.Truncates:
			c.conversion = toMicroseconds
		case c.class() == floatClass && declaredKind != "" && declaredKind != parts.Text && declaredKind != parts.Float64:
			c.conversion = toText
		default:
			c.conversion = common
		}
	}
	return conflict
}

// chooseCommonConversion returns the conversion that gives all occurrences one type where DuckDB's
// union would round or fail.
func chooseCommonConversion(occurrences []columnOccurrence, isDeclared bool) (conversion, error) {
	byClass := map[typeClass]columnOccurrence{}
	integerDigits, scale := 0, 0
	for _, c := range occurrences {
		if c.isNested && c.isWideDecimal() {
			return noConversion, fault.Permanentf("%s: column %q has a nested decimal of over 38 digits; list it in `exclude_columns:`", c.file, c.name)
		}
		if byClass[c.class()] = c; c.class() == exactClass {
			integerDigits, scale = max(integerDigits, c.integerDigits()), max(scale, c.scale)
		}
	}
	isWide := integerDigits+scale > parts.MaxPrecision
	if isDeclared && (isWide || len(byClass) > 1) {
		return toText, nil
	}
	for _, pair := range [][2]typeClass{
		{exactClass, temporalClass}, {floatClass, temporalClass}, {exactClass, nestedClass}, {floatClass, nestedClass}, {temporalClass, nestedClass},
	} {
		if a, b := byClass[pair[0]], byClass[pair[1]]; a.file != "" && b.file != "" {
			return noConversion, fault.Permanentf("column %q is %s in %s and %s in %s; declare it as text in `columns:`", a.name, a.duckType, a.file, b.duckType, b.file)
		}
	}
	hasText := slices.ContainsFunc(occurrences, func(c columnOccurrence) bool { return c.duckType == "VARCHAR" })
	switch {
	case isWide:
		return toInferredText, nil
	case byClass[exactClass].file != "" && byClass[floatClass].file != "" && !hasText:
		return toDouble, nil
	}
	return noConversion, nil
}

func (c parquetColumn) isText() bool { return c.conversion == toText || c.conversion == toInferredText }

// hasInferredText reports whether the Parquet column called name gets its type from its values.
func (b *batch) hasInferredText(name string) bool {
	return b.isDirectoryColumn(name) || slices.ContainsFunc(b.files, func(f *file) bool {
		return f.parquet.hasColumn(func(c parquetColumn) bool { return c.conversion == toInferredText && strings.EqualFold(c.name, name) })
	})
}

// storedSQL returns the relation stored, with the files' columns and then pathColumn. If splitINT96
// is set, an INT96 is a struct of its date and its time in nanoseconds.
func (g fileGroup) storedSQL(splitINT96 bool) string {
	var names []string
	for _, c := range g[0].parquet.columns {
		names = append(names, c.name)
	}
	options := "hive_partitioning = false, filename = " + sqltext.String(pathColumn)
	if splitINT96 {
		options += ", int96_as = 'struct'"
	}
	return fmt.Sprintf("read_parquet(%s, %s) as stored(%s)", g.pathsSQL(), options, sqltext.Names(names))
}

const pathColumn = allowedPrefix + "path"

// parquetSQL returns the converted rows of g.
func (g fileGroup) parquetSQL() string {
	schema := g[0].parquet
	splitINT96 := schema.hasColumn(func(c parquetColumn) bool { return c.hasINT96 && c.isText() })
	list := make([]string, len(schema.columns))
	for i, c := range schema.columns {
		list[i] = c.convertSQL(splitINT96) + " as " + sqltext.Name(c.name)
	}
	return "select " + strings.Join(list, ", ") + " from " + g.storedSQL(splitINT96) + g[0].wideDecimalsJoinSQL()
}

func (c parquetColumn) convertSQL(splitINT96 bool) string {
	value := "stored." + sqltext.Name(c.name)
	isSplit := splitINT96 && c.hasINT96 && !c.isNested
	switch {
	case c.conversion == toNull:
		return "cast(null as text)"
	case c.isWideDecimal():
		return "wide." + sqltext.Name(c.name)
	case isSplit && c.isText():
		return int96TextSQL(value)
	case isSplit:
		return fmt.Sprintf(`cast(regexp_replace(%s, '(\.\d{6})\d+', '\1') as timestamp)`, int96TextSQL(value))
	case c.conversion == toMicroseconds && c.duckType == "TIMESTAMP_NS":
		return "cast(" + value + " as timestamp)"
	case c.conversion == toMicroseconds && c.duckType == "TIMESTAMPTZ_NS":
		return "cast(" + value + " as timestamptz)"
	case c.conversion == toDouble:
		return "cast(" + value + " as double)"
	case c.isText() && c.class() == floatClass: // an integer is written with no exponent
		return fmt.Sprintf("coalesce(case when %s = trunc(%[1]s) then cast(try_cast(%[1]s as hugeint) as text) end, %s)", value, engine.TextSQL(value, parts.Type{Kind: parts.Float64}))
	case c.isText():
		return "cast(" + value + " as text)"
	}
	return value
}

func int96TextSQL(value string) string {
	return fmt.Sprintf(`cast((%s)."date" as text) || ' ' || cast((%[1]s)."time" as text)`, value)
}

// checkParquetValues fails at a value that its column's conversion would change.
func (b *batch) checkParquetValues(ctx context.Context) error {
	var schemas []*parquetSchema
	groups := map[*parquetSchema]fileGroup{}
	for _, f := range b.files {
		if groups[f.parquet] = append(groups[f.parquet], f); len(groups[f.parquet]) == 1 {
			schemas = append(schemas, f.parquet)
		}
	}
	for _, schema := range schemas {
		for _, c := range schema.columns {
			if err := b.checkParquetColumn(ctx, groups[schema], c); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *batch) checkParquetColumn(ctx context.Context, g fileGroup, c parquetColumn) error {
	value := "stored." + sqltext.Name(c.name)
	text, reason := "cast("+value+" as text)", hasNanosecondsReason
	var isChanged string
	switch {
	case c.conversion == toDouble && c.class() == exactClass:
		isChanged = fmt.Sprintf("try_cast(cast(%s as double) as %s) is distinct from %[1]s", value, c.duckType)
		reason = "is not exactly a double, which is the column's type in another file; declare it as decimal or text in `columns:`"
	case c.conversion != toMicroseconds:
		return nil
	case c.isNested:
		isChanged = "regexp_matches(" + text + `, '''time'': ''\d\d:\d\d:\d\d\.\d{7}')`
		reason = "has digits beyond microseconds; declare the column as text in `columns:`"
	case c.hasINT96:
		isChanged, text = fmt.Sprintf(`nanosecond((%s)."time") %% 1000 <> 0`, value), int96TextSQL(value)
	default:
		isChanged = "nanosecond(" + value + ") % 1000 <> 0"
	}
	rows, err := b.engine.QueryStrings(ctx, fmt.Sprintf("select %s, %s from %s where %s limit 1", sqltext.Name(pathColumn), text, g.storedSQL(c.hasINT96), isChanged))
	for _, f := range g {
		if len(rows) > 0 && f.path == rows[0][0] {
			return fault.Permanentf("%s: column %q: %.80q %s", f.name, c.name, rows[0][1], reason)
		}
	}
	return err
}
