package mysql

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/periodic"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
)

const (
	// InnoDB refreshes innodb_trx only when it has not been read for this long.
	transactionCacheInterval = 101 * time.Millisecond
	maxListAttempts          = 30
)

// Position returns the server's current state. Without the PROCESS privilege it lists no open
// transactions and does not detect TRUNCATE.
func (s *Source) Position(ctx context.Context, q sources.Query) (sources.Position, error) {
	at, err := s.BasicPosition(ctx, q)
	if err == nil {
		at.Open.Active, err = s.writerLister.list(ctx, s.pool)
	}
	return at, err
}

// BasicPosition is Position without the open transactions.
func (s *Source) BasicPosition(ctx context.Context, q sources.Query) (sources.Position, error) {
	return withSession(ctx, s.pool, func(c *session) (at sources.Position, err error) {
		identity := "@@server_uuid"
		if c.mariadb {
			identity = "@@server_id"
		}
		row, err := c.queryRow(ctx, "select utc_timestamp(6), "+identity)
		if err != nil {
			return at, err
		}
		at.Now, _ = model.ParseISOTimestamp(row[0]) // the server's format always parses
		at.Database, at.Generation = s.database, row[1]
		if q.SQL != "" || q.Table == "" {
			return at, nil
		}
		t, err := s.findTable(ctx, c, q.Table)
		if err != nil {
			return at, err
		}
		at.Partitions, err = t.queryStorageIDs(ctx, c)
		if at.Database, at.Generation = t.Schema, row[1]+" "+t.created+" "; len(at.Partitions) > 0 {
			at.Generation += at.Partitions[0]
		}
		return at, err
	})
}

// queryStorageIDs returns, in order, InnoDB's ids of the table or its partitions, which TRUNCATE
// changes. It returns none if the user cannot see them.
func (t *table) queryStorageIDs(ctx context.Context, c *session) (ids []string, _ error) {
	list := "innodb_tables"
	if c.mariadb {
		list = "innodb_sys_tables"
	}
	pattern := "(?-i)^" + fileNamePattern(t.Schema) + "/" + fileNamePattern(t.Name) + "(#|$)" // # starts a partition's name
	rows, err := c.queryRows(ctx, "select table_id from information_schema."+list+" where convert(name using utf8mb4) regexp "+textLiteral(pattern)+" order by 1")
	if fault.IsPermanent(err) {
		return nil, nil
	}
	for _, row := range rows {
		ids = append(ids, row[0])
	}
	return ids, err
}

// fileNamePattern returns a regular expression for name in InnoDB's file name encoding. The codes
// of non-ASCII letters come from a table that only the server has.
func fileNamePattern(name string) string {
	var pattern strings.Builder
	for _, r := range name {
		switch {
		case r > unicode.MaxASCII:
			fmt.Fprintf(&pattern, "@(%04x|..)", r)
		case r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r):
			pattern.WriteRune(r)
		default:
			fmt.Fprintf(&pattern, "@%04x", r)
		}
	}
	return pattern.String()
}

// A writerLister lists the open transactions that have written or wait to write. Any other
// transaction gets later timestamps, since now() is the start time of the statement.
type writerLister struct {
	mu                    sync.Mutex
	ids                   []string
	startedAt, finishedAt time.Time // of the last listing
}

// list returns the transaction ids as of some time after the call. Concurrent callers share one
// query.
func (w *writerLister) list(ctx context.Context, p *pool) ([]string, error) {
	called := time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.startedAt.After(called) {
		return w.ids, nil
	}
	for attempt := range maxListAttempts {
		pause := transactionCacheInterval - time.Since(w.finishedAt) + time.Duration(mathrand.Float64()*float64(min(attempt, 3))*float64(transactionCacheInterval))
		if periodic.Sleep(ctx, pause) != nil {
			return nil, context.Cause(ctx)
		}
		began := time.Now()
		ids, fresh, err := listWriters(ctx, p)
		if fault.IsPermanent(err) {
			return nil, nil // the user lacks the PROCESS privilege
		}
		if w.finishedAt = time.Now(); err != nil {
			return nil, err
		}
		if fresh {
			w.ids, w.startedAt = ids, began
			return ids, nil
		}
	}
	return nil, errors.New("open transactions cannot be listed, as another program reads information_schema.innodb_trx too often")
}

// listWriters reports the list as fresh if it contains the listing query itself.
func listWriters(ctx context.Context, p *pool) (ids []string, fresh bool, err error) {
	c, err := p.acquire(ctx)
	if err != nil {
		return nil, false, err
	}
	defer p.endTransaction(c)
	if err := c.exec(ctx, "start transaction with consistent snapshot"); err != nil {
		return nil, false, err
	}
	rows, err := c.queryRows(ctx, "select instr(trx_query, '"+rand.Text()+"') > 0, trx_lock_structs + trx_rows_modified > 0, trx_id "+
		"from information_schema.innodb_trx")
	for _, row := range rows {
		if fresh = fresh || row[0] == "1"; row[1] == "1" {
			ids = append(ids, row[2])
		}
	}
	return ids, fresh, err
}
