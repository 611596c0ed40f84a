// Package stream runs SQL in DuckDB and returns its rows in PostgreSQL's text format, with one
// chunk in memory at a time. It uses DuckDB's C interface, because the Go driver first buffers the
// whole result and then allocates for every value.
package stream

import (
	"context"
	"errors"
	"strings"
	"time"

	duck "github.com/duckdb/duckdb-go-bindings"
	"github.com/maypok86/otter/v2"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/query/udf"
)

// A row is copied a few times before it reaches a client, in memory that the engine's limit does
// not cover. So its size is limited to that limit divided by rowLimitDivisor, or minRowLimitBytes
// if that is more.
const (
	rowLimitDivisor  = 32
	minRowLimitBytes = 16 << 20
)

// A Stream is the rows of a running query. It is not safe for concurrent use.
type Stream struct {
	ctx      context.Context
	engine   *engine.Engine
	session  *session
	unwatch  func()
	openedAt time.Time

	template template
	prepared bool // the session's statement is the template

	result    duck.Result
	chunk     duck.DataChunk
	row, size int
	ended     bool
	err       error

	columns     []*vector
	maxRowBytes int
	buffer      []byte
	ends        []int
	values      [][]byte
}

// A Query is SQL for DuckDB, with the types of its columns.
type Query struct {
	SQL   string
	Types []pg.Type
	Zone  *time.Location
	// Materialize computes a small result in full, unless the query is already prepared. To be
	// streamed, a query must be prepared first, and is planned again when it runs.
	Materialize bool
	// Preparable means that a similar query may follow, and that the query opens no file.
	Preparable bool
}

// maxFastQueryDuration is the duration below which a query's parse time is significant.
const maxFastQueryDuration = 50 * time.Millisecond

// templates records, for the template of each fast query, whether it can be prepared.
var templates = otter.Must(&otter.Options[string, bool]{
	MaximumWeight: 8 << 20,
	Weigher:       func(sql string, _ bool) uint32 { return uint32(len(sql)) + 100 },
})

// Open starts a query, and waits for its first rows.
func Open(ctx context.Context, e *engine.Engine, q Query) (*Stream, error) {
	s := &Stream{
		ctx: ctx, engine: e, openedAt: time.Now(), maxRowBytes: int(max(minRowLimitBytes, e.MemoryLimit()/rowLimitDivisor)),
		ends: make([]int, len(q.Types)), values: make([][]byte, len(q.Types)),
	}
	if q.Preparable && len(q.SQL) <= maxTemplateBytes {
		s.template = newTemplate(q.SQL)
		s.session, s.prepared = e.TakeCachedSession(s.template.sql).(*session)
	}
	if s.session == nil {
		if s.session, s.err = newSession(ctx, e); s.err != nil {
			return nil, s.err
		}
	}
	s.unwatch = interruptOnCancel(ctx, s.session.connection)
	if s.err = s.start(q); s.err != nil {
		s.Close()
		return nil, s.err
	}
	return s, nil
}

func (s *Stream) start(q Query) error {
	if strings.Contains(q.SQL, udf.PollSQL) {
		stopPolling, err := udf.WatchContext(s.ctx, s.engine.DB(), s.session.conn)
		if err != nil {
			return err
		}
		stopInterrupting := s.unwatch
		s.unwatch = func() {
			stopInterrupting()
			stopPolling()
		}
	}
	if err := s.run(q); err != nil {
		return err
	}
	for i, t := range q.Types {
		logical := duck.ColumnLogicalType(&s.result, duck.IdxT(i))
		column, err := newVector(logical, t, q.Zone)
		duck.DestroyLogicalType(&logical)
		if err != nil {
			return err
		}
		s.columns = append(s.columns, column)
	}
	s.fetch()
	return s.err
}

// run sets the stream's result: from its template if that has been seen before, else from q.SQL.
func (s *Stream) run(q Query) error {
	if preparable, _ := templates.GetIfPresent(s.template.sql); s.prepared || preparable {
		err := s.runTemplate()
		if code := pg.Code(err); err == nil || (s.prepared && code != pg.NotSupported && code != pg.Grouping) {
			return err
		}
		duck.DestroyResult(&s.result)
		if s.prepared = false; s.ctx.Err() == nil {
			templates.Set(s.template.sql, false)
		}
	}
	if q.Materialize {
		return s.checkState(duck.Query(s.session.connection, q.SQL, &s.result))
	}
	if err := s.session.prepare(s.ctx, q.SQL); err != nil {
		return err
	}
	return s.execute()
}

func (s *Stream) runTemplate() error {
	if !s.prepared {
		if err := s.session.prepare(s.ctx, s.template.sql); err != nil {
			return err
		}
	}
	if s.prepared = s.template.bind(s.session.statement); !s.prepared {
		return errors.New("a value was not bound")
	}
	return s.execute()
}

func (s *Stream) execute() error {
	//nolint:staticcheck // the C interface has no other way to stream
	return s.checkState(duck.ExecutePreparedStreaming(s.session.statement, &s.result))
}

func (s *Stream) checkState(state duck.State) error {
	if state == duck.StateError {
		return ClassifyError(s.ctx, duck.ResultError(&s.result))
	}
	return nil
}

func (s *Stream) fetch() {
	duck.DestroyDataChunk(&s.chunk)
	s.row, s.size, s.ended = 0, 0, true
	if s.ctx.Err() != nil {
		s.err = ClassifyError(s.ctx, "")
		return
	}
	if s.chunk = duck.FetchChunk(s.result); s.chunk.Ptr == nil {
		if message := duck.ResultError(&s.result); message != "" || s.ctx.Err() != nil {
			s.err = ClassifyError(s.ctx, message)
		}
		return
	}
	s.size, s.ended = int(duck.DataChunkGetSize(s.chunk)), false
	for i, column := range s.columns {
		column.load(duck.DataChunkGetVector(s.chunk, duck.IdxT(i)))
	}
}

// Next moves to the next row, and reports whether there is one.
func (s *Stream) Next() bool {
	for s.row == s.size {
		if s.ended {
			return false
		}
		s.fetch()
	}
	out := s.buffer[:0]
	if out == nil {
		out = make([]byte, 0, 256)
	}
	for i, column := range s.columns {
		if s.ends[i] = -1; !column.valid(s.row) {
			continue
		}
		if len(out)+column.minTextSize(s.row) > s.maxRowBytes {
			s.err = pg.Errorf(pg.TooLarge, "a row has more than %d MiB, which is the limit under this storage.memory_limit", s.maxRowBytes>>20)
			s.row, s.ended = s.size, true
			return false
		}
		out = column.appendText(out, s.row)
		s.ends[i] = len(out)
	}
	start := 0
	for i, end := range s.ends {
		if s.values[i] = nil; end >= 0 {
			s.values[i], start = out[start:end:end], end
		}
	}
	s.buffer = out
	s.row++
	return true
}

// Values returns the row's values, with nil for NULL. They are valid until the next call of Next.
func (s *Stream) Values() [][]byte { return s.values }

// Err returns the error that stopped Next, if any.
func (s *Stream) Err() error { return s.err }

// Close ends the query. It is idempotent.
func (s *Stream) Close() {
	if s.session == nil {
		return
	}
	s.unwatch()
	duck.DestroyDataChunk(&s.chunk)
	duck.DestroyResult(&s.result)
	switch {
	case !s.ended || s.err != nil:
		// A query that is not read to its end holds its memory and its snapshot until
		// its session runs another.
		_, _ = s.session.conn.ExecContext(context.WithoutCancel(s.ctx), "select 1")
		s.session.Close()
	case s.template.sql == "" || time.Since(s.openedAt) > maxFastQueryDuration:
		s.session.Close()
	case s.prepared:
		s.engine.CacheSession(s.template.sql, s.session)
	default:
		templates.SetIfAbsent(s.template.sql, true)
		s.session.Close()
	}
	s.session, s.row, s.size, s.ended = nil, 0, 0, true
}
