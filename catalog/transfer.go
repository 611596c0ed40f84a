package catalog

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

// TransferToShared copies the whole catalog of dataDir, including its installation id, into the
// unused shared catalog at address. It is idempotent. No server may be running in dataDir. commit
// is called as the last step before the transaction commits.
func TransferToShared(ctx context.Context, dataDir, address string, commit func(installation string) error) (err error) {
	from, err := Open(ctx, dataDir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, from.Close()) }()
	to := newCatalog()
	name, err := to.openServer(address)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, to.db.Close()) }()
	if err = to.db.PingContext(ctx); err == nil {
		err = to.migrate(ctx)
	}
	if err == nil {
		err = to.importCatalog(ctx, from, commit)
	}
	if err != nil {
		return fmt.Errorf("move the catalog of %s to %s: %w", from.dir, name, err)
	}
	return nil
}

func (c *Catalog) importCatalog(ctx context.Context, from *Catalog, commit func(string) error) error {
	tx := c.newAutocommit(ctx)
	switch existingID := queryValue[string](tx, `SELECT id FROM installation`); {
	case tx.err != nil:
		return tx.err
	case existingID == from.installation:
		return commit(existingID)
	case existingID != "":
		return NotShareableError{"another installation is there already; to bring this directory's caches, name an empty database or ?schema=, " +
			"and start no other process on it first. To join that installation without them, use an empty --data-dir"}
	}
	if err := from.checkTransferable(); err != nil {
		return err
	}
	conn, err := c.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }() // Close only returns it to the pool.
	return conn.Raw(func(driverConn any) error {
		return pgx.BeginFunc(ctx, driverConn.(*stdlib.Conn).Conn(), func(pgTx pgx.Tx) error {
			if err := copyTables(ctx, from, pgTx); err != nil {
				return err
			}
			return commit(from.installation)
		})
	})
}

func (c *Catalog) checkTransferable() error {
	err := c.Definitions.current.Load().checkShareable()
	for _, stored := range c.Definitions.materializations.list() {
		if err == nil {
			err = checkLakeShared(stored.Dataset, stored.Placement)
		}
	}
	if err != nil {
		return fmt.Errorf("%w, and run `larder apply` without --catalog first", err)
	}
	return nil
}

// copyTables discovers the tables and columns from the database, so that it includes any that a
// migration adds. It copies them in creation order, which puts each table after those that it
// references.
func copyTables(ctx context.Context, from *Catalog, tx pgx.Tx) error {
	type table struct {
		Name     string
		Columns  []string
		Booleans []bool
		Counter  *string
	}
	rows, _ := tx.Query(ctx, `SELECT table_name::text, array_agg(column_name::text), array_agg(data_type = 'boolean'),
			min(column_name::text) FILTER (WHERE is_identity = 'YES')
		FROM information_schema.columns WHERE table_schema = current_schema() AND table_name <> 'goose_db_version'
		GROUP BY table_name ORDER BY quote_ident(table_name)::regclass::oid`) // CollectRows returns the error.
	tables, err := pgx.CollectRows(rows, pgx.RowToStructByPos[table])
	if err != nil {
		return err
	}
	for _, t := range tables {
		name := pgx.Identifier{t.Name}
		// Rows inserted by migrations also exist in the source catalog. If another process has
		// started in the meantime, copying the installation table fails.
		if t.Name != "installation" {
			_, err = tx.Exec(ctx, `DELETE FROM `+name.Sanitize())
		}
		if err == nil {
			err = copyTable(ctx, from, tx, name, t.Columns, t.Booleans)
		}
		if err == nil && t.Counter != nil {
			_, err = tx.Exec(ctx, `SELECT setval(pg_get_serial_sequence($1, $2), max(`+pgx.Identifier{*t.Counter}.Sanitize()+`)) FROM `+name.Sanitize(),
				name.Sanitize(), *t.Counter)
		}
		if err != nil {
			return fmt.Errorf("table %s: %w", t.Name, err)
		}
	}
	return nil
}

func copyTable(ctx context.Context, from *Catalog, tx pgx.Tx, table pgx.Identifier, columns []string, booleans []bool) error {
	rows, err := from.db.QueryContext(ctx, `SELECT "`+strings.Join(columns, `", "`)+`" FROM `+table.Sanitize())
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }() // rows.Err has already been returned.
	values, destinations := make([]any, len(columns)), make([]any, len(columns))
	for i := range values {
		destinations[i] = &values[i]
	}
	_, err = tx.CopyFrom(ctx, table, columns, pgx.CopyFromFunc(func() ([]any, error) {
		if !rows.Next() {
			return nil, rows.Err()
		}
		err := rows.Scan(destinations...)
		for i, value := range values {
			if number, ok := value.(int64); ok && booleans[i] {
				values[i] = number != 0
			}
		}
		return sanitizeArgs(values), err
	}))
	return err
}
