package system

import (
	"slices"

	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/server/pgwire/binary"
)

var pgCatalog = map[string]table{
	"pg_namespace": {columns: "oid oid, nspname name, nspowner oid=10, nspacl text[]=", rows: func(c *catalog, add func(...any)) {
		for oid, name := range c.schemas() {
			add(oid, name)
		}
	}},
	"pg_class": {
		columns: `oid oid, relname name, relnamespace oid, relkind text, relam oid, relnatts int2, relhasindex bool, relhastriggers bool,
			reltype oid=0, reloftype oid=0, relowner oid=10, relfilenode oid=0, reltablespace oid=0, relpages int4=0, reltuples float4=-1,
			reltoastrelid oid=0, relisshared bool=f, relpersistence text=p, relchecks int2=0, relhasrules bool=f, relhassubclass bool=f,
			relrowsecurity bool=f, relforcerowsecurity bool=f, relispopulated bool=t, relreplident text=d, relispartition bool=f,
			relacl text[]=, reloptions text[]=, relpartbound text=`,
		rows: func(c *catalog, add func(...any)) {
			for _, r := range c.relations {
				// psql looks for foreign keys only where there are triggers.
				if add(r.oid, r.table, r.schemaOID, "r", 2, len(r.Columns), len(r.Key) > 0, true); len(r.Key) > 0 {
					add(r.indexOID, r.keyName(), r.schemaOID, "i", 403, len(r.Key), false, false)
				}
			}
		},
	},
	"pg_tables": {
		columns: "schemaname name, tablename name, tableowner name, hasindexes bool, tablespace name=, hasrules bool=f, hastriggers bool=f, rowsecurity bool=f",
		rows: func(c *catalog, add func(...any)) {
			for _, r := range c.relations {
				add(r.schema, r.table, c.User, len(r.Key) > 0)
			}
		},
	},
	"pg_attribute": {
		columns: `attrelid oid, attname name, atttypid oid, attlen int2, attnum int2, atttypmod int4, attnotnull bool, attndims int4=0,
			attstattarget int4=-1, attstorage text=p, attcompression text='', atthasdef bool=f, atthasmissing bool=f, attidentity text='',
			attgenerated text='', attisdropped bool=f, attislocal bool=t, attinhcount int4=0, attcollation oid=0, attacl text[]=,
			attoptions text[]=, attfdwoptions text[]=`,
		rows: func(c *catalog, add func(...any)) {
			for _, r := range c.relations {
				for i, column := range r.Columns {
					t := column.Type
					add(r.oid, column.Name, t.OID(), binary.Size(t), i+1, binary.Modifier(t), slices.Contains(r.Key, column.Name))
					if position := slices.Index(r.Key, column.Name); position >= 0 {
						add(r.indexOID, column.Name, t.OID(), binary.Size(t), position+1, binary.Modifier(t), false)
					}
				}
			}
		},
	},
	"pg_index": {
		columns: `indexrelid oid, indrelid oid, indnatts int2, indnkeyatts int2, indkey int2[], indisunique bool=t, indisprimary bool=t,
			indnullsnotdistinct bool=f, indisexclusion bool=f, indimmediate bool=t, indisclustered bool=f, indisvalid bool=t,
			indisready bool=t, indislive bool=t, indisreplident bool=f, indoption int2[]=, indexprs text=, indpred text=`,
		rows: func(c *catalog, add func(...any)) {
			for _, r := range c.relations {
				if len(r.Key) > 0 {
					add(r.indexOID, r.oid, len(r.Key), len(r.Key), r.positionArray(r.Key))
				}
			}
		},
	},
	"pg_constraint": {
		columns: `oid oid, conname name, connamespace oid, conrelid oid, conkey int2[], contype text, conindid oid, confrelid oid,
			confkey int2[], condeferrable bool=f, condeferred bool=f, convalidated bool=t, contypid oid=0, conparentid oid=0,
			confupdtype text=a, confdeltype text=a, confmatchtype text=s, conislocal bool=t, connoinherit bool=t, conbin text=`,
		rows: func(c *catalog, add func(...any)) {
			c.forEachConstraint(func(r *relation, k constraint) {
				if k.target == nil {
					add(k.oid, k.name, r.schemaOID, r.oid, r.positionArray(k.columns), "p", r.indexOID, 0, nil)
				} else {
					add(k.oid, k.name, r.schemaOID, r.oid, r.positionArray(k.columns), "f", k.target.indexOID, k.target.oid, k.target.positionArray(k.targetColumns))
				}
			})
		},
	},
	"pg_type": {
		columns: `oid oid, typname name, typlen int2, typcategory text, typelem oid, typarray oid, typinput text, typdelim text, typnamespace oid=11,
			typowner oid=10, typtype text=b, typisdefined bool=t, typrelid oid=0, typnotnull bool=f, typbasetype oid=0,
			typtypmod int4=-1, typndims int4=0, typcollation oid=0, typdefault text=`,
		fixed: true,
		rows: func(_ *catalog, add func(...any)) {
			for _, t := range scalarTypes() {
				add(t.OID(), t.ShortName(), binary.Size(t), typeCategory(t.Kind), 0, t.List().OID(), t.ShortName()+"in", ",")
				add(t.List().OID(), t.List().ShortName(), -1, "A", t.OID(), 0, "array_in", ",")
			}
		},
	},
	"pg_am": {columns: "oid oid, amname name, amtype text", fixed: true, rows: func(_ *catalog, add func(...any)) {
		add(2, "heap", "t")
		add(403, "btree", "i")
	}},
	"pg_database": {
		columns: `datname name, oid oid=1, datdba oid=10, encoding int4=6, datlocprovider text=c, datistemplate bool=f, datallowconn bool=t,
			datconnlimit int4=-1, dattablespace oid=0, datcollate text=C, datctype text=C, daticulocale text=, datacl text[]=`,
		fixed: true, rows: func(_ *catalog, add func(...any)) { add(Database) },
	},
	"pg_roles": {
		columns: `oid oid, rolname name, rolsuper bool=f, rolinherit bool=t, rolcreaterole bool=f, rolcreatedb bool=f, rolcanlogin bool=t,
			rolreplication bool=f, rolconnlimit int4=-1, rolvaliduntil timestamptz=, rolbypassrls bool=f`,
		fixed: true, rows: func(c *catalog, add func(...any)) { add(roleOID, c.User) },
	},
	"pg_user": {
		columns: "usesysid oid, usename name, usecreatedb bool=f, usesuper bool=f",
		fixed:   true, rows: func(c *catalog, add func(...any)) { add(roleOID, c.User) },
	},
	"pg_settings": {columns: "name text, setting text, unit text=", fixed: true, rows: func(c *catalog, add func(...any)) {
		for name, value := range c.Settings {
			add(name, value)
		}
	}},

	// Clients query these tables, which are always empty in larder.
	"pg_attrdef":               {columns: "oid oid, adrelid oid, adnum int2, adbin text"},
	"pg_auth_members":          {columns: "roleid oid, member oid"},
	"pg_collation":             {columns: "oid oid, collname name, collnamespace oid"},
	"pg_depend":                {columns: "classid oid, objid oid, objsubid int4, refclassid oid, refobjid oid, refobjsubid int4, deptype text"},
	"pg_description":           {columns: "objoid oid, classoid oid, objsubid int4, description text"},
	"pg_enum":                  {columns: "oid oid, enumtypid oid, enumsortorder float4, enumlabel name"},
	"pg_extension":             {columns: "oid oid, extname name, extnamespace oid, extversion text"},
	"pg_inherits":              {columns: "inhrelid oid, inhparent oid, inhseqno int4, inhdetachpending bool"},
	"pg_matviews":              {columns: "schemaname name, matviewname name, matviewowner name, definition text"},
	"pg_policy":                {columns: "oid oid, polname name, polrelid oid, polcmd text, polpermissive bool, polroles oid[], polqual text, polwithcheck text"},
	"pg_proc":                  {columns: "oid oid, proname name, pronamespace oid, proowner oid, prokind text, prorettype oid, proretset bool, proargtypes oid[]"},
	"pg_publication":           {columns: "oid oid, pubname name, puballtables bool"},
	"pg_publication_namespace": {columns: "oid oid, pnpubid oid, pnnspid oid"},
	"pg_publication_rel":       {columns: "oid oid, prpubid oid, prrelid oid, prqual text, prattrs int2[]"},
	"pg_range":                 {columns: "rngtypid oid, rngsubtype oid, rngmultitypid oid"},
	"pg_statistic_ext":         {columns: "oid oid, stxrelid oid, stxname name, stxnamespace oid, stxstattarget int4, stxkind text[]"},
	"pg_tablespace":            {columns: "oid oid, spcname name"},
	"pg_trigger":               {columns: "oid oid, tgrelid oid, tgparentid oid, tgname name, tgenabled text, tgisinternal bool, tgconstraint oid"},
	"pg_views":                 {columns: "schemaname name, viewname name, viewowner name, definition text"},
}

func (c *catalog) forEachConstraint(visit func(*relation, constraint)) {
	for _, r := range c.relations {
		for _, k := range r.constraints {
			visit(r, k)
		}
	}
}

// scalarTypes returns the types that clients know by OID.
func scalarTypes() (types []pg.Type) {
	for kind := pg.Bool; kind < pg.Enum; kind++ {
		types = append(types, pg.Type{Kind: kind})
	}
	return types
}

func typeCategory(kind pg.Kind) string {
	switch {
	case kind == pg.Bool:
		return "B"
	case kind.IsNumber(), kind == pg.Money, kind == pg.OID:
		return "N"
	case kind.IsText():
		return "S"
	case kind.IsDateOrTimestamp(), kind == pg.Time:
		return "D"
	case kind == pg.Interval:
		return "T"
	case kind == pg.Inet:
		return "I"
	}
	return "U"
}
