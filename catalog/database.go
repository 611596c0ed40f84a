package catalog

import (
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"golang.org/x/sync/semaphore"

	"github.com/larder-cache/larder/internal/prepared"
)

// FileName is the name of the catalog's file in a data directory.
const FileName = "catalog.db"

// A database is the connection pool that the stores share. It runs their transactions and the
// migrations, and notifies watchers of commits.
type database struct {
	db     *sql.DB
	dir    string  // the data directory; empty for a shared catalog
	server *server // nil unless the catalog is shared

	historyMutex *semaphore.Weighted
	watchers     watchers
}

func (d *database) openFile(dataDir string) (path string, err error) {
	if d.dir, err = filepath.Abs(dataDir); err == nil {
		err = os.MkdirAll(d.dir, 0o700)
	}
	if err != nil {
		return "", fmt.Errorf("data directory: %w", err)
	}
	path = filepath.Join(d.dir, FileName)
	// Transactions acquire the write lock immediately: SQLite does not apply busy_timeout when a
	// read transaction upgrades to a write.
	address := url.URL{Scheme: "file", Path: filepath.ToSlash(path), RawQuery: url.Values{
		"_txlock": {"immediate"},
		"_pragma": {"busy_timeout(60000)", "journal_mode(wal)", "synchronous(full)", "foreign_keys(on)"},
	}.Encode()}
	if d.db, err = prepared.Open(address.String()); err != nil {
		return "", fmt.Errorf("catalog %s: %w", path, err)
	}
	d.db.SetMaxIdleConns(8)
	return path, nil
}

// DB returns the catalog's database, which also contains the lake tier's ledger.
func (d *database) DB() *sql.DB { return d.db }

// Shared reports whether the catalog is in PostgreSQL, where other processes use it too.
func (d *database) Shared() bool { return d.server != nil }

// indexedBy returns an index hint for SQLite, whose planner has no statistics to choose an index.
func (d *database) indexedBy(index string) string {
	if d.Shared() {
		return ""
	}
	return "INDEXED BY " + index
}
