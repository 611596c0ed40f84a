package catalog

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"
	"github.com/pressly/goose/v3"
)

//go:embed migrations/*.sql
var migrations embed.FS

func (d *database) migrate(ctx context.Context) error {
	if !d.Shared() {
		return d.applyMigrations(ctx, goose.DialectSQLite3, "00002_history_postgres.sql")
	}
	// The transaction only excludes processes that start concurrently. The migrations run on other
	// connections.
	return d.transact(ctx, migrationLock, func(tx *transaction) {
		tx.exec(`SET LOCAL idle_in_transaction_session_timeout = '1min'`)
		if d.ensureSchema(tx); tx.err == nil {
			tx.err = d.applyMigrations(ctx, goose.DialectPostgres, "00002_history_sqlite.sql")
		}
	})
}

// ensureSchema checks for the schema before creating it, so that a user without the CREATE
// privilege can use an existing one.
func (d *database) ensureSchema(tx *transaction) {
	schema := d.server.schema
	exists := queryValue[bool](tx, `SELECT true FROM pg_namespace WHERE nspname = $1`, schema)
	hasForeignTables := queryValue[bool](tx, `SELECT count(*) > 0 AND NOT bool_or(tablename = 'installation')
		FROM pg_tables WHERE schemaname = $1 AND tablename <> 'goose_db_version'`, schema)
	switch {
	case tx.err != nil:
	case hasForeignTables:
		tx.err = fmt.Errorf("schema %q holds tables that are not larder's; name another with ?schema=", schema)
	case !exists:
		_, tx.err = d.db.ExecContext(tx.ctx, `CREATE SCHEMA `+pgx.Identifier{schema}.Sanitize())
	}
}

func (d *database) applyMigrations(ctx context.Context, dialect goose.Dialect, exclude ...string) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, d.db, files,
		goose.WithDisableGlobalRegistry(true), goose.WithExcludeNames(exclude), goose.WithAllowOutofOrder(true))
	if err != nil {
		return err
	}
	storedVersion, latestVersion, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if storedVersion > latestVersion {
		return errors.New("a newer larder has written it; upgrade this one")
	}
	_, err = provider.Up(ctx)
	return err
}
