package embedded

import (
	"errors"
	"reflect"
	"sync"

	"github.com/jmoiron/sqlx"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/metrics"
	persistence "go.temporal.io/server/common/persistence/sql"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	"go.temporal.io/server/common/resolver"

	"github.com/larder-cache/larder/internal/prepared"
)

// replaced holds the pools whose connections cacheStatements has replaced.
var replaced sync.Map

// cacheStatements makes a store reuse its prepared statements: compiling them is a third of its
// work. Temporal's SQLite plugin has one pool for each store as long as the process lives, and no
// option for its driver, so the pool is reached by reflection and replaced before its first use.
// After an error the store works with the plugin's own pool.
func cacheStatements(store *config.SQL, name string, unsyncedPrefixes ...string) error {
	opened, err := persistence.NewSQLDB(sqlplugin.DbKindUnknown, store, resolver.NewNoopResolver(), serverLog{}, metrics.NoopMetricsHandler)
	if err != nil {
		return err
	}
	defer func() { _ = opened.Close() }() // The pool stays.
	field := reflect.ValueOf(opened).Elem().FieldByName("db")
	if !field.IsValid() || field.Type() != reflect.TypeFor[*sqlx.DB]() {
		return errors.New("the SQLite plugin has no field db of type *sqlx.DB")
	}
	pool := (*sqlx.DB)(field.UnsafePointer())
	if _, done := replaced.LoadOrStore(pool, true); done {
		return nil
	}
	db, err := prepared.Open(name, unsyncedPrefixes...)
	if err != nil {
		return err
	}
	db.SetMaxOpenConns(1)
	db, pool.DB = pool.DB, db
	return db.Close()
}
