package database

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/sources/mysql"
)

// infoSchemaFilter returns the WHERE clause that finds one of the tier's tables in
// information_schema.
func (s *mysqlConn) infoSchemaFilter(table string) string {
	return " where table_schema = " + s.quoteString(s.schema()) + " and table_name = " + s.quoteString(table)
}

// ownershipMarker returns the prefix of the comment of a table that larder created with this name.
func (s *mysqlConn) ownershipMarker(table string) string {
	return mysql.TableCommentPrefix + s.schema() + " as " + digest(table) + " "
}

// tableOptions returns the options that follow the column list of each table. Its collation is
// sensitive to case and trailing spaces.
func (s *mysqlConn) tableOptions(comment string) string {
	collation := "utf8mb4_0900_bin"
	if s.conn.IsMariaDB() {
		collation = "utf8mb4_nopad_bin"
	}
	return " engine = InnoDB row_format = dynamic character set utf8mb4 collate " + collation + " comment '" + comment + "'"
}

func (s *mysqlConn) readOwner(ctx context.Context) (string, error) {
	found, err := queryValue(ctx, s, "select 1 from information_schema.tables"+s.infoSchemaFilter(installationTable))
	if err != nil || found == "" {
		return "", err
	}
	return queryValue(ctx, s, "select id from "+qualifyTable(s, installationTable))
}

// setUpSchema is idempotent and can run concurrently: the first owner is retained.
func (s *mysqlConn) setUpSchema(ctx context.Context, tier *session) error {
	if ready, err := tier.isSetUp(ctx); err != nil || ready {
		return err
	}
	create := func(table, columns string) string {
		return "create table if not exists " + qualifyTable(s, table) + " (" + columns + ")" + s.tableOptions(s.ownershipMarker(table))
	}
	err := exec(ctx, s, "create database if not exists "+s.quoteName(s.schema()),
		create(headsTable, "name varchar(64) primary key, record longtext not null"),
		create(installationTable, "one tinyint primary key, id text not null"),
		"insert into "+qualifyTable(s, installationTable)+" values (1, "+s.quoteString(tier.Installation)+") on duplicate key update one = 1", "commit")
	if err == nil {
		_, err = tier.isSetUp(ctx)
	}
	return err
}

// inspectTable also resolves an unfinished swap, by the token of the table that has the cache's
// name.
func (s *mysqlConn) inspectTable(ctx context.Context, c *cache) error {
	found, err := s.queryTexts(ctx, "select table_comment from information_schema.tables"+s.infoSchemaFilter(c.name))
	next := c.Successor
	if c.Successor = nil; err != nil || len(found) == 0 {
		return err
	}
	token, owned := strings.CutPrefix(found[0][0], s.ownershipMarker(c.name))
	if c.exists, c.foreign = owned, !owned; owned && next != nil && next.Token == token {
		c.Head = next.Head
	}
	return nil
}

func (s *mysqlConn) estimateSize(ctx context.Context, c *cache) (string, error) {
	return queryValue(ctx, s, "select coalesce(max(data_length + index_length), 0) from information_schema.tables"+s.infoSchemaFilter(c.name))
}

// A cache's replacement table and its replaced table each have a deterministic name, so that tables
// orphaned by a crash can be found.
func incomingName(c *cache) string { return "_new_" + digest(c.name) }
func outgoingName(c *cache) string { return "_old_" + digest(c.name) }

func (s *mysqlConn) dropOrphansSQL(c *cache) string {
	return "drop table if exists " + qualifyTable(s, incomingName(c)) + ", " + qualifyTable(s, outgoingName(c))
}

func (s *mysqlConn) finishDeferredWork(ctx context.Context, c *cache) error {
	return exec(ctx, s, s.dropOrphansSQL(c))
}

// vacuum is a no-op: InnoDB purges old rows and updates statistics automatically.
func (*mysqlConn) vacuum(context.Context, *cache) error { return nil }

func (s *mysqlConn) drop(ctx context.Context, c *cache) error {
	if err := s.finishDeferredWork(ctx, c); err != nil || !c.exists {
		return err
	}
	if err := s.checkViews(ctx, c, nil); err != nil {
		return err
	}
	return exec(ctx, s, "drop table "+c.qualifiedName)
}

// checkViews returns an error if a user's view depends on any of columns, or on the table if
// columns is empty. The server would let the view break.
func (s *mysqlConn) checkViews(ctx context.Context, c *cache, columns []string) error {
	views, err := s.queryTexts(ctx, "select table_schema, table_name, view_definition from information_schema.views "+
		"where instr(cast(view_definition as binary), cast("+s.quoteString(c.qualifiedName)+" as binary)) > 0")
	// The server stores each column of a view with its table's name or alias.
	aliased := regexp.MustCompile(regexp.QuoteMeta(c.qualifiedName) + " (`(?:[^`]|``)+`)")
	for _, view := range views {
		qualifiers := []string{c.qualifiedName}
		for _, match := range aliased.FindAllStringSubmatch(view[2], -1) {
			qualifiers = append(qualifiers, match[1])
		}
		dependency := c.qualifiedName
		if len(columns) > 0 {
			i := slices.IndexFunc(columns, func(column string) bool {
				return slices.ContainsFunc(qualifiers, func(q string) bool { return strings.Contains(view[2], q+"."+s.quoteName(column)) })
			})
			if i < 0 {
				continue
			}
			dependency = fmt.Sprintf("column %q of %s", columns[i], c.qualifiedName)
		}
		return fault.Permanentf("view %s.%s needs %s; drop that view and run this again", view[0], view[1], dependency)
	}
	return err
}
