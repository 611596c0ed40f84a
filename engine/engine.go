package engine

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/larder-cache/larder/engine/collate"
	"github.com/larder-cache/larder/internal/sqltext"
)

// Durable is the name of the database in Config.File. Objects in any other database are lost when
// the engine closes.
const Durable = "durable"

// RowGroupSize is the number of rows in a row group of the Durable database, and so the minimum
// that a lookup by key reads. It is half of DuckDB's default; a much smaller size slows scans.
const RowGroupSize = 61_440

// maxIdleSessions is the number of sessions that stay open between queries.
const maxIdleSessions = 64

// Config specifies where an engine stores its files and what it may read.
type Config struct {
	File         string   // the serving instance's database; empty means in-memory
	TempDir      string   // for spilling to disk; empty means the system's
	CacheDir     string   // for local copies of parts that DuckDB cannot read directly
	CacheLimit   int64    // of CacheDir, in bytes; zero means 10 GiB
	ReadableDirs []string // the directories whose files the serving instance may open
	MemoryLimit  int64    // in bytes; zero means a share of the machine's
	SpillLimit   int64    // of TempDir, in bytes; zero means half of its free space
}

// An Engine is one DuckDB instance. Its sessions start in UTC.
type Engine struct {
	db              *sql.DB
	config          Config
	scratch         *scratch
	backgroundTasks sync.WaitGroup
	cache           readCache
	sessions        sessionCache
	// allowedDirs are the directories that DuckDB may access, or nil for all.
	allowedDirs []string

	machineMemory int64
}

// OpenServing opens the instance that serves queries and holds the memory tier. It loads no
// extension, opens files only in its allowed directories and lets a session change no setting but
// TimeZone.
func OpenServing(c Config) (*Engine, error) {
	return open(c, servingMemoryLimit, (*Engine).lockDown)
}

// OpenFiles opens an instance for larder's own work on files. It stores nothing,
// and must never be given a user's SQL.
func OpenFiles(c Config) (*Engine, error) {
	return open(c, filesMemoryLimit, func(*Engine) error { return nil })
}

func open(c Config, memory func(requested, machine int64) int64, finish func(*Engine) error) (*Engine, error) {
	scratch, err := openScratch(c.TempDir)
	if err != nil {
		return nil, err
	}
	connector, err := duckdb.NewConnector("?autoinstall_known_extensions=false&autoload_known_extensions=false", nil)
	if err != nil {
		return nil, errors.Join(err, scratch.close())
	}
	e := &Engine{db: sql.OpenDB(connector), config: c, scratch: scratch}
	e.db.SetMaxIdleConns(maxIdleSessions)
	if err = errors.Join(e.configure(), e.applyLimits(memory)); err == nil {
		err = finish(e)
	}
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func (e *Engine) configure() error {
	return e.setGlobals(
		"TimeZone = 'UTC'",
		"Calendar = 'gregorian'",
		"integer_division = true",
		"ieee_floating_point_ops = false",
		"default_null_order = 'nulls_last_on_asc_first_on_desc'",
		"allow_community_extensions = false",
		"allow_persistent_secrets = false",
		// The operating system already caches local files, and files in the read cache are modified
		// as more columns are fetched.
		"enable_external_file_cache = false",
		// Rows buffered for insertion cannot spill, so the buffer is small.
		"write_buffer_row_group_count = 1",
		"temp_directory = "+sqltext.String(filepath.Join(e.scratch.dir, "spill")),
	)
}

func (e *Engine) lockDown() error {
	if err := collate.Register(e.db); err != nil {
		return err
	}
	if err := e.attach(context.Background()); err != nil {
		return err
	}
	for _, dir := range append([]string{e.scratch.dir, e.config.CacheDir}, e.config.ReadableDirs...) {
		if dir == "" {
			continue
		}
		absolute, err := filepath.Abs(dir)
		if err != nil {
			return err
		}
		e.allowedDirs = append(e.allowedDirs, absolute+string(filepath.Separator))
	}
	// DuckDB checks a path both as an escaped glob pattern and literally.
	allowed := slices.Clone(e.allowedDirs)
	for _, dir := range e.allowedDirs {
		allowed = append(allowed, globEscaper.Replace(dir))
	}
	return e.setGlobals(
		"allowed_directories = ["+sqltext.Strings(allowed)+"]",
		"allowed_configs = ['TimeZone']",
		"enable_external_access = false",
		"lock_configuration = true",
	)
}

// Reopen closes the Durable database and opens it again. Statements on it fail meanwhile.
func (e *Engine) Reopen(ctx context.Context) error {
	e.sessions.clear(false)
	if _, err := e.db.ExecContext(ctx, "detach database if exists "+Durable); err != nil {
		return err
	}
	return e.attach(ctx)
}

// attach opens the file with SQL, because a connection string cannot represent every path.
func (e *Engine) attach(ctx context.Context) error {
	file := e.config.File
	if file == "" {
		file = ":memory:"
	} else if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	attach := fmt.Sprintf("attach %s as %s (type duckdb, row_group_size %d)", sqltext.String(file), Durable, RowGroupSize)
	if _, err := e.db.ExecContext(ctx, attach); err != nil {
		return fmt.Errorf("open %s: %w", file, err)
	}
	return nil
}

func (e *Engine) setGlobals(settings ...string) error {
	for _, setting := range settings {
		if _, err := e.db.Exec("set global " + setting); err != nil {
			return fmt.Errorf("set %s: %w", setting, err)
		}
	}
	return nil
}

// canRead reports whether DuckDB may open location directly.
func (e *Engine) canRead(location string) bool {
	containsLocation := func(dir string) bool { return strings.HasPrefix(filepath.Clean(location), dir) }
	return filepath.IsAbs(location) && (e.allowedDirs == nil || slices.ContainsFunc(e.allowedDirs, containsLocation))
}

// DB returns the engine's session pool. A caller that sets TimeZone in a session must restore it.
func (e *Engine) DB() *sql.DB { return e.db }

// File returns the path of the Durable database, or "" if it is in memory.
func (e *Engine) File() string { return e.config.File }

// RunInBackground runs a short task asynchronously. Only Close waits for it.
func (e *Engine) RunInBackground(task func()) { e.backgroundTasks.Go(task) }

// Close shuts down the instance and removes its temporary files.
func (e *Engine) Close() error {
	e.backgroundTasks.Wait()
	e.sessions.clear(true)
	return errors.Join(e.db.Close(), e.cache.close(), e.scratch.close())
}

// QueryStrings runs a query whose result is small and whose columns are text, never NULL.
func (e *Engine) QueryStrings(ctx context.Context, selectSQL string) ([][]string, error) {
	return QueryStrings(ctx, e.db, selectSQL)
}

// A Querier is a pool of sessions, a session or a transaction.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// QueryStrings is Engine.QueryStrings in the session q.
func QueryStrings(ctx context.Context, q Querier, selectSQL string) ([][]string, error) {
	rows, err := q.QueryContext(ctx, selectSQL)
	if err != nil {
		return nil, ClassifyError(err)
	}
	defer func() { _ = rows.Close() }()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	var texts [][]string
	targets := make([]any, len(columns))
	for rows.Next() {
		row := make([]string, len(columns))
		for i := range row {
			targets[i] = &row[i]
		}
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		texts = append(texts, row)
	}
	return texts, ClassifyError(rows.Err())
}
