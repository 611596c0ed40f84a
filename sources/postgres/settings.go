package postgres

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/larder-cache/larder/internal/pgurl"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
)

// An outputSetting changes both how values are printed and what expressions mean. larder stores
// text as its canonical value prints it, but a view, `sql:` or `where:` must mean what it does to
// the source's own users.
type outputSetting struct {
	name, canonical string
	equivalent      string         // a pattern for the values that print as canonical does
	affectedTypes   *regexp.Regexp // matches the names of the built-in types that it affects
}

const monetarySetting = "lc_monetary"

var outputSettings = []outputSetting{
	{"timezone", "UTC", "^(Etc/)?(UTC|GMT)$", regexp.MustCompile(`^timestamp(tz| with )|^tstz`)},
	{"datestyle", "ISO", "^ISO", regexp.MustCompile(`^(date|timestamp|ts(tz)?(multi)?range)`)},
	{"intervalstyle", "postgres", "^postgres$", regexp.MustCompile(`^interval`)},
	{"extra_float_digits", "3", "^[1-3]$", regexp.MustCompile(`^(real|double|point|line|lseg|box|path|polygon|circle)`)},
	{"bytea_output", "hex", "^hex$", regexp.MustCompile(`^bytea`)},
	{monetarySetting, "C", "^(C|POSIX|en_US)([.]|$)", regexp.MustCompile(`^money`)},
}

// overrideSettingsSQL is a select list that gives each of outputSettings its canonical value for
// the transaction, and returns the source's value where that differs.
var overrideSettingsSQL = func() string {
	items := make([]string, len(outputSettings))
	for i, setting := range outputSettings {
		items[i] = fmt.Sprintf("case when current_setting('%s') !~ '%s' then (array[current_setting('%[1]s'), set_config('%[1]s', '%[3]s', true)])[1] end",
			setting.name, setting.equivalent, setting.canonical)
	}
	return strings.Join(items, ", ")
}()

// An override is an output setting whose value in the source is not canonical.
type override struct {
	outputSetting
	sourceValue string
}

// parseOverrides parses the result of overrideSettingsSQL.
func parseOverrides(values [][]byte) (overrides []override) {
	for i, value := range values {
		if value != nil {
			overrides = append(overrides, override{outputSettings[i], string(value)})
		}
	}
	return overrides
}

// selectSettings returns the source's or the canonical value of each override.
func selectSettings(overrides []override, useSourceValues bool) pgurl.Settings {
	settings := pgurl.Settings{}
	for _, o := range overrides {
		if settings[o.name] = o.canonical; useSourceValues {
			settings[o.name] = o.sourceValue
		}
	}
	return settings
}

// firstUserOID is the lowest OID of an object that initdb did not create.
const firstUserOID = 16384

// isOpaque reports whether c is of a composite or user-defined type, which may contain any other.
func (c column) isOpaque() bool {
	isPlainText := strings.HasPrefix(c.Type.Native, "enum") || c.Type.Native == "citext"
	return c.oid == pgtype.RecordOID || c.oid == pgtype.RecordArrayOID || c.oid >= firstUserOID && !isPlainText
}

func (o override) affects(c column) bool { return c.isOpaque() || o.affectedTypes.MatchString(c.cast) }

// settingsSQL returns the statement that prepares a transaction for the relation's queries.
func (r *relation) settingsSQL() string {
	settings := selectSettings(r.overrides, r.usesSourceSettings)
	if settings["row_security"] = "off"; r.appliesPolicies {
		settings["row_security"] = "on"
	}
	return settings.SetLocalSQL()
}

// applySettings prepares the transaction of conn, in which r may not have been resolved.
func (r *relation) applySettings(ctx context.Context, conn *pgx.Conn) error {
	if len(r.overrides) == 0 && !r.usesSourceSettings {
		return nil
	}
	_, err := conn.Exec(ctx, r.settingsSQL())
	return err
}

// column returns the named column, with the overrides that its output needs.
func (r *relation) column(name string) column {
	c := r.columns[name]
	for _, o := range r.overrides {
		if r.usesSourceSettings && o.affects(c) {
			c.overrides = append(c.overrides, o)
		}
	}
	return c
}

// canonicalTextSQL returns format, whose %s is a value of the column's type, applied to value under
// the canonical settings. OFFSET 0 makes the server compute value first, under the source's.
func (c column) canonicalTextSQL(format, value string) string {
	if len(c.overrides) == 0 {
		return fmt.Sprintf(format, value)
	}
	var before, after []string
	for _, o := range c.overrides {
		before = append(before, "set_config("+sqltext.Strings([]string{o.name, o.canonical})+", true)")
		after = append(after, "set_config("+sqltext.Strings([]string{o.name, o.sourceValue})+", true)")
	}
	steps := slices.Concat(before, []string{fmt.Sprintf(format, "computed.value")}, after)
	return fmt.Sprintf("(select (array[%s])[%d] from (select %s as value offset 0) as computed)", strings.Join(steps, ", "), len(before)+1, value)
}

// moneyTextSQL prints an amount with two fractional digits as the C locale does, under any
// lc_monetary. Switching the locale for each value would be far slower.
func moneyTextSQL(value string) string {
	return "replace(to_char(" + value + `::numeric, 'FM"$"99,999,999,999,999,990.00'), '$-', '-$')`
}

const (
	moneyPrecision = 19
	// canonicalMoneyScale is the number of fractional digits of money in the C locale.
	canonicalMoneyScale = 2
)

// resolveMoney reads money as numeric if the source's currency does not have canonicalMoneyScale
// fractional digits: the stored integer would be another amount in the C locale.
func (r *relation) resolveMoney(ctx context.Context, conn *pgx.Conn) error {
	i := slices.IndexFunc(r.overrides, func(o override) bool { return o.name == monetarySetting })
	if i < 0 || !slices.ContainsFunc(r.allColumns, func(c parts.Column) bool { return r.overrides[i].affects(r.columns[c.Name]) }) {
		return nil
	}
	setLocale := pgurl.Settings{monetarySetting: r.overrides[i].sourceValue}.SetLocalSQL()
	results, err := conn.PgConn().Exec(ctx, setLocale+"; select scale(0::money::numeric)").ReadAll()
	if err != nil {
		return err
	}
	var scale int
	if _, err := fmt.Sscan(string(results[1].Rows[0][0]), &scale); err != nil {
		return err
	}
	if scale != canonicalMoneyScale {
		r.overrides = slices.Clone(r.overrides)
		r.overrides[i].canonical = r.overrides[i].sourceValue
		for position, described := range r.allColumns {
			c := r.columns[described.Name]
			switch c.cast {
			case "money":
				c.oid, c.Type = pgtype.NumericOID, parts.Type{Kind: parts.Decimal, Precision: moneyPrecision, Scale: scale}
				c.cast, c.conversion = "numeric", fmt.Sprintf("::numeric(%d,%d)", moneyPrecision, scale)
			case "money[]":
				c.oid, c.Type.Native = pgtype.NumericArrayOID, "numeric[]"
				c.cast, c.conversion = "numeric[]", "::numeric[]"
			}
			r.columns[c.Name], r.allColumns[position] = c, c.Column
		}
	}
	return r.applySettings(ctx, conn)
}
