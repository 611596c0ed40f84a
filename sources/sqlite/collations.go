package sqlite

import (
	"context"
	"database/sql"
	"strings"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
)

// describeCollations identifies the collation of each text column by the strings that it treats as
// equal, because SQLite has no function that names it.
func (r *relation) describeCollations(ctx context.Context, tx *sql.Tx) (collations parts.Collations, err error) {
	for _, column := range r.schema {
		if column.Type.Kind != parts.Text {
			continue
		}
		// A compound query's column has the collation of its first SELECT.
		names, err := queryStrings(ctx, tx, "select case when probe = 'A' then 'nocase' when probe = 'a ' then 'rtrim' else 'binary' end from "+
			"(select "+sqltext.Name(column.Name)+" as probe from "+r.from+" where 0 union all select 'a' limit 1)")
		if err != nil {
			_, name, isCustom := strings.Cut(err.Error(), "no such collation sequence: ")
			if !isCustom {
				return collations, err
			}
			names = strings.Fields(name)
		}
		if name := names[0]; name != "binary" {
			collations.Set(column.Name, parts.Collation{Provider: parts.ProviderSQLite, Name: name, Locale: name, Nondeterministic: true})
		}
	}
	return collations, nil
}

// collatedSQL returns the column called name as text. A cast retains the column's collation.
func collatedSQL(name string) string { return "cast(" + sqltext.Name(name) + " as text)" }
