package files

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
)

// DuckDB reads a number with a fraction as a double, so each is first converted to a string that
// starts with U+0001.
const (
	jsonString = `"(?:[^"\\]|\\.)*"`
	// longExponent has more digits than a double is certain to retain.
	longExponent = `-?\d[\d.]{15,}[eE][-+]?\d+`

	// memberFraction matches only the values of keys, and is four times as fast as anyFraction.
	memberFraction = `([{,]\s*` + jsonString + `\s*:\s*)(-?\d+\.\d+)\b`
	// anyFraction consumes all text since its previous match, so that it never starts within a
	// string. The text must end with a match.
	anyFraction = `((?:` + jsonString + `|[^"])*?[\[,:]\s*)(-?\d+\.\d+|` + longExponent + `)\b`
	// nonMemberFraction matches any text in which memberFraction may miss a number.
	nonMemberFraction = `[\[,]\s*-?\d+\.\d|[\[,:]\s*` + longExponent

	fractionMarker = `\1"\\u0001\2"`
	markedFraction = `"\\u0001(-?\d[\d.eE+-]*)"`
)

// A jsonLayout describes the objects of a batch.
type jsonLayout struct {
	Keys []string // in order of first appearance
	// Each flag selects a slower way to read the objects.
	HasRepeatedKeys, HasNonMemberFractions bool
}

func (g fileGroup) objectsSQL() string {
	format := "newline_delimited"
	if g[0].isArray {
		format = "array"
	}
	return fmt.Sprintf("read_json_objects(%s, format = '%s', hive_partitioning = false, compression = 'uncompressed', maximum_object_size = %d)",
		g.pathsSQL(), format, maxRowBytes)
}

// membersSQL returns a relation with the column members: the JSON of an object's value for each of
// l.Keys, or NULL if it lacks that key.
func (g fileGroup) membersSQL(l jsonLayout) string {
	object := fmt.Sprintf("regexp_replace(json, '%s', '%s', 'g')", memberFraction, fractionMarker)
	if l.HasNonMemberFractions {
		object = fmt.Sprintf("json_extract(regexp_replace('[' || json || ',0.0]', '%s', '%s', 'g'), '/0')", anyFraction, fractionMarker)
	}
	if l.HasRepeatedKeys { // json_extract would return the first value of a key
		return fmt.Sprintf(`select list_transform([%s], lambda key: items[list_position(keys, key)]) as members from (
			select list_reverse(json_keys(object)) as keys, list_reverse(json_extract(object, '$.*')) as items from (select %s as object from %s))`,
			sqltext.Strings(l.Keys), object, g.objectsSQL())
	}
	pointers := make([]string, len(l.Keys))
	for i, key := range l.Keys {
		pointers[i] = "/" + strings.NewReplacer("~", "~0", "/", "~1").Replace(key)
	}
	return fmt.Sprintf("select json_extract(%s, [%s]) as members from %s", object, sqltext.Strings(pointers), g.objectsSQL())
}

func (g fileGroup) jsonSQL(l jsonLayout, nulls []string) string {
	list := make([]string, len(l.Keys))
	for i, key := range l.Keys {
		member := fmt.Sprintf("members[%d]", i+1)
		isText := fmt.Sprintf(`starts_with(%s, '"') and not starts_with(%[1]s, '"\u0001')`, member)
		value := fmt.Sprintf(`case when %s then %s ->> '$' else nullif(regexp_replace(%[2]s, '%s', '\1', 'g'), 'null') end`, isText, member, markedFraction)
		if p, ok := g[0].findPartition(key); ok {
			value = fmt.Sprintf("case when %s is null then %s else %s end", member, p.valueSQL(), value)
		}
		list[i] = fmt.Sprintf("%s as %s, case when %s then %d when left(%s, 1) in ('{', '[') then %d else %d end as %s",
			orNull(value, nulls), sqltext.Name(key), isText, stringFormats, member, nested, allFormats&^nested, sqltext.Name(allowedPrefix+key))
	}
	return "select " + strings.Join(list, ", ") + " from (" + g.membersSQL(l) + ")"
}

// inspectObjects scans all objects, and sets b.shadowed.
func (b *batch) inspectObjects(ctx context.Context) (l jsonLayout, err error) {
	for _, g := range groupFiles(b.files) {
		rows, err := b.engine.QueryStrings(ctx, fmt.Sprintf(`select key, bool_or(is_repeated), bool_or(has_fraction) from (
			select unnest(keys) as key, generate_subscripts(keys, 1) as key_index, n, list_unique(keys) < len(keys) as is_repeated, has_fraction from (
				select row_number() over () as n, regexp_matches(json, '%s') as has_fraction, case when json_type(json) = 'OBJECT' then json_keys(json)
					else error('a row is not a JSON object') end as keys from %s))
			group by key order by min((n, key_index)) limit %d`, nonMemberFraction, g.objectsSQL(), maxColumns+1))
		if err != nil {
			return l, err
		}
		for _, row := range rows {
			if !slices.Contains(l.Keys, row[0]) {
				l.Keys = append(l.Keys, row[0])
			}
			l.HasRepeatedKeys = l.HasRepeatedKeys || row[1] == "true"
			l.HasNonMemberFractions = l.HasNonMemberFractions || row[2] == "true"
		}
	}
	b.shadowed = b.listShadowed(l.Keys)
	l.Keys = slices.DeleteFunc(l.Keys, func(key string) bool { return slices.Contains(b.shadowed, key) })
	if len(l.Keys) == 0 || len(l.Keys) > maxColumns || slices.Contains(l.Keys, "") {
		return l, fault.Permanentf("%s: its objects must have 1 to 10,000 keys in all, none of them empty", b.files[0].name)
	}
	if err := parts.CheckNames(l.Keys); err != nil {
		return l, fmt.Errorf("%s: %w", b.table, err)
	}
	return l, nil
}
