package files

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
)

const (
	// A first pass over probeRows rows tests every format, so that few remain for the sample.
	probeRows  = 200
	sampleRows = 4096
)

// A layout is a batch's columns. It is cached as JSON.
type layout struct {
	Stamp    string
	JSON     jsonLayout
	Shadowed []string // see listShadowed
	Columns  []*column
	// FullScan is set if every value was inspected, so that reading cannot change a type.
	FullScan bool `json:"Whole"`
}

// A column is read as it is stored, unless it has a Format.
type column struct {
	parts.Column
	Format    valueFormat `json:"Form"`
	Lenient   bool        // its type is declared
	Truncates bool        // digits beyond microseconds are discarded
	Dropped   bool        // it has neither a name nor values
}

func (l *layout) schema() (schema parts.Schema) {
	for _, c := range l.Columns {
		if !c.Dropped {
			schema = append(schema, c.Column)
		}
	}
	return schema
}

func (b *batch) inferLayout(ctx context.Context, fullScan bool) (l *layout, err error) {
	var size int64
	for _, f := range b.files {
		size += f.size
	}
	l = &layout{FullScan: fullScan || size <= smallBytes || b.format != model.CSV}
	switch b.format {
	case model.JSONLines:
		l.JSON, err = b.inspectObjects(ctx)
	case model.Parquet:
		err = b.checkParquetValues(ctx)
	}
	if err != nil {
		return nil, err
	}
	l.Shadowed = b.shadowed
	raw := b.rawRowsSQL(b.files, l.JSON)
	profiles, err := b.listColumns(ctx, raw, l)
	if err != nil {
		return nil, err
	}
	if err := b.profileColumns(ctx, raw, profiles, probeRows); err != nil {
		return nil, err
	}
	for {
		limit := sampleRows
		if l.FullScan {
			limit = 0
		}
		if err := b.profileColumns(ctx, raw, profiles, limit); err != nil {
			return nil, err
		}
		ambiguity, isAmbiguous := errors.AsType[*ambiguityError](b.resolveTypes(profiles))
		if !isAmbiguous {
			return l, nil
		}
		if l.FullScan {
			return nil, b.locateValueError(ctx, l, ambiguity.column, ambiguity.example, ambiguity.reason)
		}
		l.FullScan = true // a later value may resolve the ambiguity
	}
}

// listColumns sets l.Columns, and returns the columns that need profiling.
func (b *batch) listColumns(ctx context.Context, raw string, l *layout) (profiles []*columnProfile, err error) {
	schema, err := b.engine.Describe(ctx, "from "+raw)
	if err != nil {
		return nil, err
	}
	visible := slices.DeleteFunc(slices.Clone(schema), func(c parts.Column) bool { return strings.HasPrefix(c.Name, allowedPrefix) })
	for name := range b.options.Columns {
		if _, err := visible.Require(name); err != nil {
			return nil, fault.Permanentf("columns: %w", err)
		}
	}
	for _, stored := range visible {
		f := &columnProfile{column: &column{Column: stored}, formats: allFormats, allowedSQL: fmt.Sprint(allFormats &^ nested), unnamed: b.isUnnamed(stored.Name)}
		l.Columns = append(l.Columns, f.column)
		if written, ok := b.options.Columns[stored.Name]; ok {
			t, err := model.ParseColumnType(written)
			if err != nil {
				return nil, fault.Permanentf("columns: %w", err)
			}
			f.declared = &parts.Type{Kind: parts.Kind(t.Kind), Precision: t.Precision, Scale: t.Scale}
			if b.format == model.Parquet && *f.declared == stored.Type && !t.Truncates {
				continue
			}
			f.Truncates = t.Truncates
			f.formats, f.Lenient = formatsByKind[f.declared.Kind]|lexicalProperties, true
		} else if _, ok := schema.Find(allowedPrefix + stored.Name); ok {
			f.allowedSQL = "raw." + sqltext.Name(allowedPrefix+stored.Name)
		} else if b.format == model.Parquet && !b.hasInferredText(stored.Name) {
			continue
		}
		f.formats &^= b.excludedFormats()
		profiles = append(profiles, f)
	}
	return profiles, nil
}

// excludedFormats returns the value formats that the options or the file format exclude.
func (b *batch) excludedFormats() (formats valueFormat) {
	if b.options.Decimal == "," {
		formats |= decimalPoint | floating | scientific
	} else if b.options.Decimal == "." || b.format != model.CSV {
		formats |= decimalComma
	}
	if b.options.DateFormat != "" {
		return formats | dayFirst | monthFirst | shortYear
	}
	return formats | declaredDate
}

func (b *batch) isUnnamed(name string) bool {
	if b.format != model.CSV || b.options.Header != nil && !*b.options.Header {
		return false
	}
	d := b.files[0].csv
	i := slices.Index(d.columnNames(), name)
	return i >= 0 && d.names[i] == ""
}
