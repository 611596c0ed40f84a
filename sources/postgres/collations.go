package postgres

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
)

// A collationRow is a row of pg_collation, or the equivalent columns of pg_database. They are read as
// JSON because each release has other columns.
type collationRow struct {
	Name          string `json:"collname"`
	Provider      string `json:"collprovider"`
	Deterministic *bool  `json:"collisdeterministic"`
	Collate       string `json:"collcollate"`
	CType         string `json:"collctype"`
	ICULocale     string `json:"colliculocale"`
	Locale        string `json:"colllocale"`
	Rules         string `json:"collicurules"`

	// SQLName is the name in a COLLATE clause.
	SQLName string `json:"sql_name"`
}

func (row collationRow) toCollation() parts.Collation {
	c := parts.Collation{Name: row.Name, Nondeterministic: row.Deterministic != nil && !*row.Deterministic}
	switch row.Provider {
	case "i":
		if c.Provider, c.Locale = parts.ProviderICU, cmp.Or(row.Locale, row.ICULocale, row.Collate); row.Rules != "" {
			c.Locale += "@rules"
		}
	case "b":
		c.Provider, c.Locale = parts.ProviderBuiltIn, row.Locale
	default:
		if c.Provider, c.Locale = parts.ProviderLibc, row.Collate; row.CType != row.Collate {
			c.CType = row.CType
		}
	}
	return c
}

const (
	defaultCollationOID = "100"
	collationJSON       = `to_jsonb(c) || jsonb_build_object('sql_name', c.collnamespace::regnamespace || '.' || quote_ident(c.collname))`

	databaseCollationQuery = `
		select jsonb_build_object('collprovider', d->'datlocprovider', 'collcollate', d->'datcollate', 'collctype', d->'datctype',
			'colliculocale', d->'daticulocale', 'colllocale', d->'datlocale', 'collicurules', d->'daticurules', 'sql_name', 'pg_catalog."default"')
		from (select to_jsonb(pg_database) as d from pg_database where datname = current_database()) as found`
	// A column that is not a table's has no attribute, and is listed if its type has a collation.
	columnCollationsQuery = `
		select field.name, (select ` + collationJSON + ` from pg_collation c where c.oid = a.attcollation)
		from unnest($1::text[], $2::oid[], $3::int2[], $4::oid[]) as field(name, relation, number, type)
		left join pg_attribute a on a.attrelid = field.relation and a.attnum = field.number
		where a.attcollation not in (0, ` + defaultCollationOID + `) or a.attrelid is null and (select typcollation from pg_type where oid = field.type) <> 0`
	namedCollationQuery = `
		select ` + collationJSON + ` from pg_collation c
		where $1 = case when pg_collation_is_visible(c.oid) then '' else c.collnamespace::regnamespace || '.' end || quote_ident(c.collname)`
)

// resolveCollations sets the collation of each column that does not have the database's default.
func (r *relation) resolveCollations(ctx context.Context, conn *pgx.Conn, fields []pgconn.FieldDescription) error {
	var names, computed []string
	var tables, types []uint32
	var numbers []int16
	for _, field := range fields {
		if r.columns[field.Name].Type.Kind == parts.Text {
			names, tables = append(names, field.Name), append(tables, field.TableOID)
			numbers, types = append(numbers, int16(field.TableAttributeNumber)), append(types, field.DataTypeOID)
		}
	}
	if len(names) == 0 {
		return nil
	}
	var name string
	var found *collationRow
	rows, _ := conn.Query(ctx, columnCollationsQuery, names, tables, numbers, types) // ForEachRow returns the error.
	_, err := pgx.ForEachRow(rows, []any{&name, &found}, func() error {
		if found == nil {
			computed = append(computed, name)
		}
		r.setCollation(name, found)
		found = nil
		return nil
	})
	if err != nil || len(computed) == 0 {
		return err
	}
	return r.resolveComputedCollations(ctx, conn, computed)
}

func (r *relation) setCollation(name string, row *collationRow) {
	c := r.columns[name]
	c.collation = row
	r.columns[name] = c
}

// resolveComputedCollations asks the server for the collations of the columns of a mapping's SQL that
// are expressions.
func (r *relation) resolveComputedCollations(ctx context.Context, conn *pgx.Conn, names []string) error {
	calls := make([]string, len(names))
	for i, name := range names {
		calls[i] = "pg_collation_for(" + sqltext.Name("empty_rows", name) + ")"
	}
	// The join returns one row of NULLs, which retain their columns' collations.
	var collationNames []*string
	query := "select array[" + strings.Join(calls, ", ") + "] from (select) as one left join (select * from " + r.from + " limit 0) as empty_rows on true"
	err := conn.QueryRow(ctx, query).Scan(&collationNames)
	for i, collationName := range collationNames {
		if err == nil && collationName != nil && *collationName != `"default"` {
			row := &collationRow{}
			err = conn.QueryRow(ctx, namedCollationQuery, *collationName).Scan(row)
			r.setCollation(names[i], row)
		}
	}
	return err
}

// isNondeterministic reports whether the column's collation treats different strings as equal.
func (c column) isNondeterministic() bool {
	return c.collation != nil && c.collation.toCollation().Nondeterministic
}

// equivalenceExpr returns the expression for a parts.OpEquivalent filter, or "" for citext if its
// operators are not in the search path.
func (c column) equivalenceExpr() string {
	if strings.HasSuffix(c.Type.Native, ".citext") {
		return ""
	}
	return c.valueExpr()
}

// describeCollations returns the collations of the relation's selected columns.
func (r *relation) describeCollations(ctx context.Context, conn *pgx.Conn) (collations parts.Collations, err error) {
	var database collationRow
	if err := conn.QueryRow(ctx, databaseCollationQuery).Scan(&database); err != nil {
		return collations, err
	}
	if collations.Default, err = probeCollation(ctx, conn, database); err != nil {
		return collations, err
	}
	for _, selected := range r.schema {
		if row := r.columns[selected.Name].collation; row != nil {
			collation, err := probeCollation(ctx, conn, *row)
			if err != nil {
				return collations, err
			}
			collations.Set(selected.Name, collation)
		}
	}
	return collations, nil
}

// probeCollation converts row, and adds the order in which the server's C library sorts the probes.
// The order is cached for each connection, because a server process never loads another library.
func probeCollation(ctx context.Context, conn *pgx.Conn, row collationRow) (parts.Collation, error) {
	c := row.toCollation()
	if c.Provider != parts.ProviderLibc || slices.Contains([]string{"C", "POSIX"}, c.Locale) {
		return c, nil
	}
	connectionData, key := conn.PgConn().CustomData(), "probe digest of "+c.Locale
	if digest, ok := connectionData[key].(string); ok {
		c.ProbeDigest = digest
		return c, nil
	}
	var sorted []string
	probes := parts.CollationProbes(conn.PgConn().ParameterStatus("server_encoding") != "UTF8")
	err := conn.QueryRow(ctx, "select array_agg(probe order by probe collate "+row.SQLName+") from unnest($1::text[]) as probe", probes).Scan(&sorted)
	if c.ProbeDigest = parts.DigestProbes(sorted); err == nil {
		connectionData[key] = c.ProbeDigest
	}
	return c, err
}
