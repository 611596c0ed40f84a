package system

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	ast "github.com/pganalyze/pg_query_go/v6"
	"github.com/zeebo/xxh3"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/query"
)

// PostgreSQL's OIDs for its schemas and its bootstrap role.
const (
	catalogSchemaOID = 11
	publicSchemaOID  = 2200
	roleOID          = 10
	firstUserOID     = 16384
)

// A relation is a dataset as a table.
type relation struct {
	query.Dataset
	// oid is odd for a table that can only be named with its schema.
	oid, schemaOID, indexOID uint32
	schema, table            string
	constraints              []constraint
}

// A constraint is a foreign key if target is set, and otherwise a primary key.
type constraint struct {
	oid                    uint32
	name                   string
	columns, targetColumns []string
	target                 *relation
}

// oidAllocator assigns each name an even OID that is stable when other names are added or removed.
type oidAllocator map[uint32]string

func (allocated oidAllocator) allocate(kind, name string) uint32 {
	name = kind + " " + name
	oid := firstUserOID + 2*uint32(xxh3.HashString(name)%(1<<29))
	for allocated[oid] != "" && allocated[oid] != name {
		oid += 2
	}
	allocated[oid] = name
	return oid
}

func (c *catalog) loadRelations() error {
	if c.loaded {
		return nil
	}
	datasets, err := c.Datasets()
	if err != nil {
		return err
	}
	oids, byName := oidAllocator{}, map[string]*relation{}
	for _, dataset := range datasets {
		r := &relation{Dataset: dataset, schema: "public", schemaOID: publicSchemaOID, table: dataset.Name}
		r.oid, r.indexOID = oids.allocate("table", r.Name), oids.allocate("index", r.Name)
		if schema, table, ok := strings.Cut(r.Name, "."); ok {
			r.schema, r.schemaOID, r.table, r.oid, r.indexOID = schema, oids.allocate("schema", schema), table, r.oid+1, r.indexOID+1
		}
		if len(r.Key) > 0 {
			r.constraints = []constraint{{oid: oids.allocate("key", r.Name), name: r.keyName(), columns: r.Key}}
		}
		c.relations, byName[r.Name] = append(c.relations, r), r
	}
	for _, r := range c.relations {
		for _, name := range slices.Sorted(maps.Keys(r.Relationships)) {
			if to := r.Relationships[name]; to.Through == "" {
				addRelationship(r, byName[to.To], to.Join, oids)
			} else {
				addRelationship(r, byName[to.Through], to.Join, oids)
				addRelationship(byName[to.Through], byName[to.To], to.Then, oids)
			}
		}
	}
	c.loaded = true
	return nil
}

// addRelationship adds a foreign key that references whichever of a and b is joined on its key.
func addRelationship(a, b *relation, join map[string]string, oids oidAllocator) {
	reversed := map[string]string{}
	for left, right := range join {
		reversed[right] = left
	}
	if a != nil && b != nil && !a.addForeignKey(b, reversed, oids) {
		b.addForeignKey(a, join, oids)
	}
}

// addForeignKey adds a foreign key from r to target if columnsByTarget maps exactly target's key to
// columns of r, and reports whether it does.
func (r *relation) addForeignKey(target *relation, columnsByTarget map[string]string, oids oidAllocator) bool {
	key := constraint{target: target, targetColumns: target.Key}
	for _, column := range target.Key {
		key.columns = append(key.columns, columnsByTarget[column])
	}
	if len(columnsByTarget) != len(target.Key) || slices.Contains(r.columnPositions(key.columns), 0) {
		return false
	}
	key.name = r.table + "_" + strings.Join(key.columns, "_") + "_" + strings.ReplaceAll(target.Name, ".", "_") + "_fkey"
	if !slices.ContainsFunc(r.constraints, func(other constraint) bool { return other.name == key.name }) {
		key.oid = oids.allocate("foreign key", r.schema+"."+key.name)
		r.constraints = append(r.constraints, key)
	}
	return true
}

func (r *relation) keyName() string { return r.table + "_pkey" }

// columnPositions returns the 1-based position of each column, or 0 for a column that r does not
// have.
func (r *relation) columnPositions(columns []string) []int {
	positions := make([]int, len(columns))
	for i, name := range columns {
		positions[i] = 1 + slices.IndexFunc(r.Columns, func(c query.Column) bool { return c.Name == name })
	}
	return positions
}

func (r *relation) positionArray(columns []string) string {
	return "{" + strings.ReplaceAll(strings.Trim(fmt.Sprint(r.columnPositions(columns)), "[]"), " ", ",") + "}"
}

// sqlName returns the name of r as written in a query.
func (r *relation) sqlName() string {
	if r.schemaOID == publicSchemaOID {
		return quoteIdentifiers(r.table)
	}
	return quoteIdentifiers(r.schema) + "." + quoteIdentifiers(r.table)
}

func (k constraint) definition() string {
	if k.target == nil {
		return "PRIMARY KEY (" + quoteIdentifiers(k.columns...) + ")"
	}
	return "FOREIGN KEY (" + quoteIdentifiers(k.columns...) + ") REFERENCES " + k.target.sqlName() + "(" + quoteIdentifiers(k.targetColumns...) + ")"
}

func (r *relation) indexDefinition() string {
	return "CREATE UNIQUE INDEX " + quoteIdentifiers(r.keyName()) + " ON " + r.sqlName() + " USING btree (" + quoteIdentifiers(r.Key...) + ")"
}

var plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

func quoteIdentifiers(names ...string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		if quoted[i] = name; !plainName.MatchString(name) || isReserved(name) {
			quoted[i] = sqltext.Name(name)
		}
	}
	return strings.Join(quoted, ", ")
}

// schemas returns the schema names by OID.
func (c *catalog) schemas() map[uint32]string {
	schemas := map[uint32]string{catalogSchemaOID: "pg_catalog", publicSchemaOID: "public", firstUserOID - 2: "information_schema"}
	for _, r := range c.relations {
		schemas[r.schemaOID] = r.schema
	}
	return schemas
}

func isReserved(word string) bool {
	scanned, err := ast.Scan(word)
	return err != nil || scanned.Tokens[0].KeywordKind > ast.KeywordKind_UNRESERVED_KEYWORD
}
