package system

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/larder-cache/larder/query/pg"
)

const nullText = "cast(null as varchar)"

// fixedFunctions maps each signature to DuckDB SQL. Those that return NULL describe objects that
// larder does not have.
var fixedFunctions = map[string]string{
	"pg_table_is_visible(oid) bool":                                     "($1 % 2 = 0)",
	"pg_type_is_visible pg_function_is_visible(oid) bool":               "true",
	"pg_relation_is_publishable pg_is_other_temp_schema(oid) bool":      "false",
	"pg_is_in_recovery() bool":                                          "false",
	"pg_my_temp_schema() oid":                                           "cast(0 as bigint)",
	"pg_partition_ancestors(oid) oid":                                   "$1",
	"pg_encoding_to_char(int4) name":                                    "'UTF8'",
	"pg_client_encoding() name":                                         "'UTF8'",
	"pg_get_expr(text, oid, bool=f) text":                               nullText,
	"pg_get_triggerdef pg_get_viewdef(oid, bool=f) text":                nullText,
	"pg_get_statisticsobjdef_columns(oid) text":                         nullText,
	"pg_get_function_result pg_get_function_arguments(oid) text":        nullText,
	"pg_get_serial_sequence(text, text) text":                           nullText,
	"obj_description shobj_description(oid, name=) text":                nullText,
	"col_description(oid, int4) text":                                   nullText,
	"pg_table_size pg_relation_size pg_total_relation_size(oid) int8":   "cast(null as bigint)",
	"pg_size_pretty(int8) text":                                         "($1 || ' bytes')",
	"has_table_privilege has_any_column_privilege(any, text) bool":      "contains(lower($2), 'select')",
	"has_table_privilege has_any_column_privilege(any, any, text) bool": "contains(lower($3), 'select')",
	"has_schema_privilege has_database_privilege(any, text) bool":       "(lower($2) in ('usage', 'connect'))",
	"has_schema_privilege has_database_privilege(any, any, text) bool":  "(lower($3) in ('usage', 'connect'))",
	"current_schemas(bool) name[]":                                      "(case when $1 then ['pg_catalog', 'public'] else ['public'] end)",
	"::regproc(text) text":                                              "replace($1, 'pg_catalog.', '')",
}

// systemTableOIDs are PostgreSQL's OIDs of the tables that clients cast to regclass.
var systemTableOIDs = map[string]uint32{
	"pg_type": 1247, "pg_attribute": 1249, "pg_proc": 1255, "pg_class": 1259, "pg_constraint": 2606, "pg_namespace": 2615, "pg_trigger": 2620,
}

var needsDatasets = regexp.MustCompile(`regclass|regnamespace|pg_get_(constraint|index)def`)

// A lookup is a function defined by a table of keys and values.
type lookup map[string]string

func (l lookup) set(key, value any) { l[fmt.Sprint(key)] = fmt.Sprint(value) }

func (l lookup) sql(key string) string {
	keys := slices.Sorted(maps.Keys(l))
	values := make([]string, len(keys))
	for i := range keys {
		keys[i], values[i] = separatorSanitizer.Replace(keys[i]), separatorSanitizer.Replace(l[keys[i]])
	}
	list := func(texts []string) string {
		return "string_split(" + quoteTemplateLiteral(strings.Join(texts, rowEnd)) + ", chr(30))"
	}
	return "list_extract(" + list(values) + ", list_position(" + list(keys) + ", cast(" + key + " as varchar)))"
}

// failIfNull returns SQL that raises an error if value is NULL and the first argument is not.
func failIfNull(value, code, message string) string {
	return "coalesce(" + value + ", case when $1 is not null then error(" + quoteTemplateLiteral(pg.EncodeError(code, message)) + " || $1) end)"
}

func (c *catalog) addFunctions(sql string) error {
	f := c.functions
	for signature, template := range fixedFunctions {
		f.Add(signature, template)
	}
	f.Add("pg_get_userbyid(oid) name", quoteTemplateLiteral(c.User))
	f.Add("pg_backend_pid() int4", fmt.Sprintf("cast(%d as integer)", c.ID))

	settings := lookup{}
	for name, value := range c.Settings {
		settings.set(strings.ToLower(name), value)
	}
	f.Add("current_setting(text) text", failIfNull(settings.sql("lower($1)"), pg.UndefinedObject, "unrecognized configuration parameter: "))
	f.Add("current_setting(text, bool) text", settings.sql("lower($1)"))
	c.addTypeFunctions()
	if !needsDatasets.MatchString(sql) {
		return nil
	}
	if err := c.loadRelations(); err != nil {
		return err
	}
	c.addDatasetFunctions()
	return nil
}

// addAlias defines an OID alias type such as regclass. Casting a name to it yields the OID, and
// casting an OID yields the name.
func (c *catalog) addAlias(alias, code string, names, oids lookup) {
	oidSQL := "coalesce(try_cast($1 as bigint), cast(" + oids.sql("$1") + " as bigint), cast(" + oids.sql("lower($1)") + " as bigint))"
	c.functions.Add("to_"+alias+"(text) oid", oidSQL)
	c.functions.Add("::"+alias+"(text) oid", failIfNull(oidSQL, code, "does not exist: "))
	c.functions.Add("::"+alias+"(oid) text", "coalesce("+names.sql("$1")+", cast($1 as varchar))")
}

func (c *catalog) addTypeFunctions() {
	names, oids := lookup{}, lookup{}
	for _, t := range scalarTypes() {
		for _, t := range []pg.Type{t, t.List()} {
			names.set(t.OID(), t)
			oids.set(t, t.OID())
			oids.set(t.ShortName(), t.OID())
		}
	}
	c.addAlias("regtype", pg.UndefinedObject, names, oids)
	modifier := `case when $2 is null or $2 < 0 then '' when $1 in (1700, 1231) then '(' || (($2 - 4) >> 16) || ',' || (($2 - 4) & 65535) || ')'
		else '(' || ($2 - 4) || ')' end`
	c.functions.Add("format_type(oid, int4) text", "regexp_replace("+names.sql("$1")+`, '^([^\[]*)', '\1' || `+modifier+")")
}

func (c *catalog) addDatasetFunctions() {
	names, oids, definitions := lookup{}, lookup{}, lookup{}
	for name, oid := range systemTableOIDs {
		names.set(oid, name)
		oids.set(name, oid)
		oids.set("pg_catalog."+name, oid)
	}
	for _, r := range c.relations {
		names.set(r.oid, r.sqlName())
		for _, table := range []string{quoteIdentifiers(r.table), `"` + r.table + `"`} {
			if r.schemaOID == publicSchemaOID {
				oids.set(table, r.oid)
			}
			oids.set(quoteIdentifiers(r.schema)+"."+table, r.oid)
			oids.set(`"`+r.schema+`".`+table, r.oid)
		}
		if len(r.Key) > 0 {
			definitions.set(r.indexOID, r.indexDefinition())
		}
		for _, k := range r.constraints {
			definitions.set(k.oid, k.definition())
		}
	}
	c.addAlias("regclass", pg.UndefinedTable, names, oids)
	c.functions.Add("pg_get_constraintdef(oid, bool=f) text", definitions.sql("$1"))
	c.functions.Add("pg_get_indexdef(oid, int4=0, bool=f) text", definitions.sql("$1"))

	names, oids = lookup{}, lookup{}
	for oid, name := range c.schemas() {
		names.set(oid, name)
		oids.set(name, oid)
	}
	c.addAlias("regnamespace", "3F000", names, oids)
}
