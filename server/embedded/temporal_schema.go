package embedded

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jmoiron/sqlx"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	"go.temporal.io/server/schema/sqlite"

	"github.com/larder-cache/larder/internal/sqltext"
)

// Temporal indexes some sixty columns of its visibility table, and writing them would be a
// fifth of the cost of a short run. A filter on a column without an index works, by a scan.
var (
	visibilityIndex = regexp.MustCompile(`^\s*CREATE INDEX (by_\w+)\s+ON \w+_visibility`)
	retainedIndexes = []string{"by_workflow_id", "by_status", "by_parent_workflow_id", "by_temporal_namespace_division"}
)

// seedStatement matches a statement of a schema that gives a new table its first rows.
var seedStatement = regexp.MustCompile(`(?i)^\s*INSERT INTO (\w+)`)

// A schemaRecorder collects the statements of Temporal's schema. It implements the one
// method of an AdminDB that sqlite.SetupSchemaOnDB calls.
type schemaRecorder struct {
	sqlplugin.AdminDB
	statements []string
}

func (r *schemaRecorder) Exec(statement string, _ ...any) error {
	if index := visibilityIndex.FindStringSubmatch(statement); index == nil || slices.Contains(retainedIndexes, index[1]) {
		r.statements = append(r.statements, statement)
	}
	return nil
}

// migrateStore creates Temporal's schema in the SQLite file dsn, or upgrades the one there.
func migrateStore(ctx context.Context, dsn string) error {
	var recorder schemaRecorder
	if err := sqlite.SetupSchemaOnDB(&recorder); err != nil {
		return err
	}
	return migrateSchema(ctx, dsn, recorder.statements)
}

// migrateSchema gives a database the schema that statements create, in one transaction.
//
// Temporal has no migrations for its SQLite visibility schema, and adds columns to it without
// raising its version. So the stored version is a digest of the statements, and the migration
// is derived by comparing the two schemas.
func migrateSchema(ctx context.Context, dsn string, statements []string) (err error) {
	db, err := sqlx.Open("sqlite", dsn)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	tx, err := db.BeginTxx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()

	if _, err := tx.ExecContext(ctx, `create table if not exists larder_schema (version text not null)`); err != nil {
		return err
	}
	var storedVersion string
	if err := tx.GetContext(ctx, &storedVersion, `select version from larder_schema`); err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	version := fmt.Sprintf("%s/%s/%.8x", sqlite.Version, sqlite.VisibilityVersion, sha256.Sum256([]byte(strings.Join(statements, ";"))))
	if storedVersion == version {
		return nil
	}
	if storedVersion == "" {
		err = execAll(ctx, tx, statements...)
	} else {
		err = applySchema(ctx, tx, statements)
	}
	if err != nil {
		return fmt.Errorf("migrate schema version %q to %q: %w", storedVersion, version, err)
	}
	if _, err := tx.ExecContext(ctx, `delete from larder_schema; insert into larder_schema values (?)`, version); err != nil {
		return err
	}
	return tx.Commit()
}

// A schemaObject is a table, virtual table, index or trigger.
type schemaObject struct {
	Type, Name, SQL string
	// Columns lists an ordinary table's columns that are not generated, separated by commas.
	Columns string
}

// readSchema lists objects in the order of their creation, without those that SQLite creates.
func readSchema(ctx context.Context, db sqlx.QueryerContext) (objects []schemaObject, err error) {
	err = sqlx.SelectContext(ctx, db, &objects, `
		select coalesce(t.type, s.type) as type, s.name, s.sql,
			coalesce((select group_concat(c.name) from pragma_table_info(s.name) c where t.type = 'table'), '') as columns
		from sqlite_schema s left join pragma_table_list t on t.name = s.name and t.schema = 'main'
		where s.sql is not null and t.type is not 'shadow' and s.name not in ('larder_schema', 'sqlite_sequence')
		order by s.rowid`)
	return objects, err
}

// buildSchema returns the objects that statements create in an empty database.
func buildSchema(ctx context.Context, statements []string) (objects []schemaObject, err error) {
	db, err := sqlx.Open("sqlite", ":memory:")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	db.SetMaxOpenConns(1)
	if err := execAll(ctx, db, statements...); err != nil {
		return nil, err
	}
	return readSchema(ctx, db)
}

// applySchema rebuilds the tables that differ from schema, and then recreates the indexes,
// triggers and full-text indexes, which hold no data of their own.
func applySchema(ctx context.Context, tx *sqlx.Tx, schema []string) error {
	expected, err := buildSchema(ctx, schema)
	if err != nil {
		return err
	}
	stored, err := readSchema(ctx, tx)
	if err != nil {
		return err
	}
	var statements []string
	storedTables := map[string]schemaObject{}
	for _, object := range stored {
		switch object.Type {
		case "table":
			storedTables[object.Name] = object
		case "virtual":
			statements = append(statements, "drop table "+sqltext.Name(object.Name))
		default:
			statements = append(statements, "drop "+object.Type+" "+sqltext.Name(object.Name))
		}
	}
	for _, object := range expected {
		table, exists := storedTables[object.Name]
		switch name := sqltext.Name(object.Name); {
		case object.Type == "virtual":
			statements = append(statements, object.SQL, fmt.Sprintf("insert into %s (%[1]s) values ('rebuild')", name))
		case !exists:
			statements = append(statements, object.SQL)
			for _, statement := range schema {
				if seed := seedStatement.FindStringSubmatch(statement); seed != nil && seed[1] == object.Name {
					statements = append(statements, statement)
				}
			}
		case table.SQL != object.SQL:
			for column := range strings.SplitSeq(table.Columns, ",") {
				if !slices.Contains(strings.Split(object.Columns, ","), column) {
					return fmt.Errorf("column %s.%s is unknown to this version; start the later larder that created it", table.Name, column)
				}
			}
			statements = append(statements,
				fmt.Sprintf("create table larder_saved as select %s from %s", table.Columns, name),
				"drop table "+name,
				object.SQL,
				fmt.Sprintf("insert into %s (%s) select * from larder_saved", name, table.Columns),
				"drop table larder_saved")
		}
	}
	return execAll(ctx, tx, statements...)
}

func execAll(ctx context.Context, db sqlx.ExecerContext, statements ...string) error {
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%.60s: %w", statement, err)
		}
	}
	return nil
}
