package udf

import (
	"context"
	"database/sql"
	"sync"

	"github.com/duckdb/duckdb-go/v2"
)

// PollSQL is a condition that is always true, and that fails once the statement's context is done.
// It costs one call for each batch of rows.
const PollSQL = pollFunction + "(current_connection_id()) is not null"

const pollFunction = "larder_poll"

type connectionKey struct {
	db *sql.DB
	id uint64
}

// watchedContexts maps a connectionKey to the context of its running statement.
var watchedContexts sync.Map

// WatchContext makes PollSQL observe ctx on conn until unwatch is called. It is needed only for a
// statement that bypasses the driver, which passes on its own contexts.
func WatchContext(ctx context.Context, db *sql.DB, conn *sql.Conn) (unwatch func(), err error) {
	id, err := duckdb.ConnId(conn)
	if err != nil {
		return nil, err
	}
	key := connectionKey{db, id}
	watchedContexts.Store(key, ctx)
	return func() { watchedContexts.Delete(key) }, nil
}

// A poller implements the driver's duckdb.ScalarFunc for PollSQL.
type poller struct{ db *sql.DB }

func (*poller) Config() duckdb.ScalarFuncConfig {
	config := configs[duckdb.TYPE_BOOLEAN]
	config.Volatile, config.SpecialNullHandling = true, true
	return config
}

// Executor leaves the results unset: they are not NULL, and PollSQL reads nothing else of them.
func (p *poller) Executor() duckdb.ScalarFuncExecutor {
	return duckdb.ScalarFuncExecutor{ChunkContextExecutor: func(driverCtx context.Context, chunk *duckdb.ChunkIteratorState) error {
		if chunk.GetInputChunk().GetSize() == 0 {
			return nil
		}
		value, err := chunk.GetInputChunk().GetValue(0, 0)
		if err != nil {
			return err
		}
		id, _ := value.(uint64)
		watched, _ := watchedContexts.Load(connectionKey{p.db, id})
		if ctx, ok := watched.(context.Context); ok {
			return ctx.Err()
		}
		return driverCtx.Err()
	}}
}
