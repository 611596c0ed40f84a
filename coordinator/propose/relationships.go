package propose

import (
	"regexp"
	"slices"
	"strings"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
)

var idSuffix = regexp.MustCompile(`^(.+?)(?:_(?i:id|key|no|code)|Id|ID)$`)

// addRelationships creates two relationships for each foreign key: orders.customer and
// customers.orders.
func addRelationships(tables map[tableID]*Table, links []sources.ForeignKeyColumn) {
	for len(links) > 0 {
		first, n := links[0], 1
		for n < len(links) && links[n].Key == first.Key && links[n].Schema == first.Schema && links[n].Table == first.Table {
			n++
		}
		from, to := tables[tableID{first.Schema, first.Table}], tables[tableID{first.ToSchema, first.ToTable}]
		if from != nil && to != nil {
			from.addForeignKey(to, links[:n])
		}
		links = links[n:]
	}
}

func (t *Table) addForeignKey(to *Table, key []sources.ForeignKeyColumn) {
	forward, reverse := map[string]string{}, map[string]string{}
	var columns []string
	for _, link := range key {
		if !slices.Contains(t.schema.Names(), link.Column) || !slices.Contains(to.schema.Names(), link.ToColumn) {
			return // The user may lack permission to read the column.
		}
		forward[link.Column], reverse[link.ToColumn] = link.ToColumn, link.Column
		columns = append(columns, link.Column)
	}
	name, by := to.Name, "_by_"+strings.Join(columns, "_")
	if stem := idSuffix.FindStringSubmatch(columns[0]); stem != nil && len(key) == 1 {
		name = stem[1]
	}
	t.Relationships[findUnusedName(t.hasMember, name, to.Name+by)] = model.Relationship{To: to.Name, Join: forward}
	to.Relationships[findUnusedName(to.hasMember, t.Name, t.Name+by)] = model.Relationship{To: t.Name, Join: reverse}
}

// hasMember reports whether the table has a column or a relationship called name.
func (t *Table) hasMember(name string) bool {
	_, related := t.Relationships[name]
	return related || slices.ContainsFunc(t.schema.Names(), func(column string) bool { return strings.EqualFold(column, name) })
}
