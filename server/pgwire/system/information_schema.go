package system

import (
	"slices"

	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/server/pgwire/binary"
)

const (
	tableColumns      = "table_catalog name=" + Database + ", table_schema name, table_name name, "
	constraintColumns = "constraint_catalog name=" + Database + ", constraint_schema name, constraint_name name, "
)

var informationSchema = map[string]table{
	"schemata": {columns: "catalog_name name=" + Database + ", schema_name name, schema_owner name", rows: func(c *catalog, add func(...any)) {
		for _, name := range c.schemas() {
			add(name, c.User)
		}
	}},
	"tables": {columns: tableColumns + "table_type text=BASE TABLE, is_insertable_into text=NO, is_typed text=NO", rows: func(c *catalog, add func(...any)) {
		for _, r := range c.relations {
			add(r.schema, r.table)
		}
	}},
	"columns": {
		columns: tableColumns + `column_name name, ordinal_position int4, column_default text=, is_nullable text, data_type text,
			character_maximum_length int4, numeric_precision int4, numeric_precision_radix int4, numeric_scale int4, datetime_precision int4,
			collation_name name=, domain_name name=, udt_catalog name=` + Database + `, udt_schema name=pg_catalog, udt_name name,
			is_identity text=NO, is_generated text=NEVER, is_updatable text=NO`,
		rows: func(c *catalog, add func(...any)) {
			for _, r := range c.relations {
				for i, column := range r.Columns {
					t, _ := pg.TypeByOID(column.Type.OID())
					name, nullable := t.String(), "YES"
					if t.Array {
						name = "ARRAY"
					}
					if slices.Contains(r.Key, column.Name) {
						nullable = "NO"
					}
					size := typeDimensions(column.Type)
					add(r.schema, r.table, column.Name, i+1, nullable, name, size[0], size[1], size[2], size[3], size[4], t.ShortName())
				}
			}
		},
	},
	"table_constraints": {
		columns: constraintColumns + tableColumns + "constraint_type text, is_deferrable text=NO, initially_deferred text=NO",
		rows: func(c *catalog, add func(...any)) {
			c.forEachConstraint(func(r *relation, k constraint) {
				add(r.schema, k.name, r.schema, r.table, map[bool]string{true: "PRIMARY KEY", false: "FOREIGN KEY"}[k.target == nil])
			})
		},
	},
	"key_column_usage": {
		columns: constraintColumns + tableColumns + "column_name name, ordinal_position int4, position_in_unique_constraint int4",
		rows: func(c *catalog, add func(...any)) {
			c.forEachConstraint(func(r *relation, k constraint) {
				for i, column := range k.columns {
					add(r.schema, k.name, r.schema, r.table, column, i+1, map[bool]any{true: i + 1}[k.target != nil])
				}
			})
		},
	},
	"constraint_column_usage": {columns: tableColumns + constraintColumns + "column_name name", rows: func(c *catalog, add func(...any)) {
		c.forEachConstraint(func(r *relation, k constraint) {
			referenced := r
			if k.target != nil {
				referenced = k.target
			}
			for _, column := range referenced.Key {
				add(referenced.schema, referenced.table, r.schema, k.name, column)
			}
		})
	}},
	"referential_constraints": {
		columns: constraintColumns + "unique_constraint_catalog name=" + Database + `, unique_constraint_schema name, unique_constraint_name name,
			match_option text=NONE, update_rule text=NO ACTION, delete_rule text=NO ACTION`,
		rows: func(c *catalog, add func(...any)) {
			c.forEachConstraint(func(r *relation, k constraint) {
				if k.target != nil {
					add(r.schema, k.name, k.target.schema, k.target.keyName())
				}
			})
		},
	},
	"character_sets": {columns: "character_set_name name", fixed: true, rows: func(_ *catalog, add func(...any)) { add("UTF8") }},
	"views":          {columns: tableColumns + "view_definition text"},
	"routines":       {columns: "routine_catalog name, routine_schema name, routine_name name, specific_name name, routine_type text"},
}

// typeDimensions returns a type's length, precision, radix, scale and datetime precision. Each is
// nil if it does not apply.
func typeDimensions(t pg.Type) [5]any {
	declared := binary.Modifier(t) >= 0
	switch {
	case t.Array:
	case t.Kind.IsInteger():
		return [5]any{1: 8 * binary.Size(t), 2: 2, 3: 0}
	case t.Kind == pg.Float4:
		return [5]any{1: 24, 2: 2}
	case t.Kind == pg.Float8:
		return [5]any{1: 53, 2: 2}
	case t.Kind == pg.Numeric && declared:
		return [5]any{1: t.Precision, 2: 10, 3: t.Scale}
	case t.Kind == pg.Numeric:
		return [5]any{2: 10}
	case declared:
		return [5]any{0: t.Precision}
	case t.Kind == pg.Date:
		return [5]any{4: 0}
	case t.Kind.IsDateOrTimestamp(), t.Kind == pg.Time, t.Kind == pg.Interval:
		return [5]any{4: 6}
	}
	return [5]any{}
}
