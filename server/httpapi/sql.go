package httpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
)

const (
	// A response is flushed when this many bytes are buffered. A query that fails before the first
	// flush still gets an error status.
	flushThreshold = 256 << 10
	// The query of a client that reads nothing for this long is cancelled, since it pins a version
	// of each cache and possibly a source connection.
	stallTimeout = 10 * time.Minute
)

// LayerHeader is the response header of POST /v1/sql that names the query.Layer that served the
// query.
const LayerHeader = "Larder-Layer"

// SQLRequest is the body of POST /v1/sql and POST /v1/explain.
type SQLRequest struct {
	SQL    string            `json:"sql"`
	Params []json.RawMessage `json:"params,omitempty" doc:"The values of $1, $2 and so on"`
	Live   bool              `json:"live,omitempty" doc:"Skip every cache"`
	Text   bool              `json:"text,omitempty" doc:"Give every value as a string in PostgreSQL's text form"`

	NoResultCache bool `json:"no_result_cache,omitempty" doc:"Neither read nor write the result cache"`
	NoProjections bool `json:"no_projections,omitempty" doc:"Read each cache's own table"`
}

func (r SQLRequest) query() (query.Request, error) {
	params := make([]query.Param, len(r.Params))
	for i, raw := range r.Params {
		if err := json.Unmarshal(raw, &params[i]); err != nil {
			return query.Request{}, apierror.Usage{Err: fmt.Errorf("params[%d]: %w", i, err)}
		}
	}
	return query.Request{
		SQL: r.SQL, Params: params, Live: r.Live, NoResultCache: r.NoResultCache, NoProjections: r.NoProjections,
	}, nil
}

// Result describes the response of POST /v1/sql, which is streamed.
type Result struct {
	Columns []string            `json:"columns"`
	Types   []string            `json:"types" doc:"PostgreSQL's names"`
	Rows    [][]json.RawMessage `json:"rows"`
}

// Explanation is the response of POST /v1/explain.
type Explanation struct {
	Reads []query.Read `json:"reads"`
}

func (f frontend) routeSQL() {
	registerRoute(f, withBodyLimit(newOperation("explain", http.MethodPost, "/v1/explain", "What would serve a query, and why"), MaxSQLBody),
		func(ctx context.Context, in *struct{ Body SQLRequest }) (Explanation, error) {
			request, err := in.Body.query()
			if err != nil {
				return Explanation{}, err
			}
			reads, err := f.ops.SQL.Explain(ctx, callerPrincipal(ctx), request)
			return Explanation{emptyIfNil(reads)}, err
		})

	op := withBodyLimit(newOperation("sql", http.MethodPost, "/v1/sql", "Run a query"), MaxSQLBody)
	result := f.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[Result](), true, "")
	op.Responses = map[string]*huma.Response{"200": {
		Description: `The rows. If the query fails after some were sent, an "error" follows them and the connection is cut.`,
		Content:     map[string]*huma.MediaType{"application/json": {Schema: result}},
	}}
	huma.Register(f.api, op, func(ctx context.Context, in *struct{ Body SQLRequest }) (*huma.StreamResponse, error) {
		request, err := in.Body.query()
		if err != nil {
			return nil, toProblem(err)
		}
		return &huma.StreamResponse{Body: func(stream huma.Context) {
			_, w := humago.Unwrap(stream)
			rows, err := f.ops.SQL.Run(ctx, callerPrincipal(ctx), request)
			if err != nil {
				writeProblem(w, toProblem(err))
				return
			}
			defer rows.Close()
			sendRows(w, rows, in.Body.Text)
		}}, nil
	})
}

func sendRows(w http.ResponseWriter, rows *query.Rows, asText bool) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set(LayerHeader, string(rows.Layer))
	control := http.NewResponseController(w)
	buffer, flushed := appendHeader(nil, rows.Columns), false
	send := func() error {
		_ = control.SetWriteDeadline(time.Now().Add(stallTimeout)) // every net/http connection supports deadlines
		_, err := w.Write(buffer)
		buffer, flushed = buffer[:0], true
		return err
	}

	for separator := "\n"; rows.Next(); separator = ",\n" {
		buffer = append(buffer, separator...)
		if asText {
			buffer = appendTexts(buffer, rows.Values())
		} else {
			buffer = rows.AppendJSON(buffer)
		}
		if len(buffer) >= flushThreshold && send() != nil {
			return
		}
	}

	switch err := rows.Err(); {
	case err == nil:
		buffer = append(buffer, "]}\n"...)
		_ = send()
	case !flushed:
		writeProblem(w, toProblem(err))
	default:
		// The JSON object is left unterminated, so that no client treats a partial result as
		// complete.
		problemJSON, _ := json.Marshal(toProblem(err))
		buffer = fmt.Appendf(buffer, "],\n\"error\":%s", problemJSON)
		_, _ = send(), control.Flush()
		panic(http.ErrAbortHandler)
	}
}

func appendHeader(out []byte, columns []query.Column) []byte {
	names, types := make([][]byte, len(columns)), make([][]byte, len(columns))
	for i, column := range columns {
		names[i], types[i] = []byte(column.Name), []byte(column.Type.String())
	}
	out = appendTexts(append(out, `{"columns":`...), names)
	out = appendTexts(append(out, `,"types":`...), types)
	return append(out, `,"rows":[`...)
}

func appendTexts(out []byte, values [][]byte) []byte {
	out = append(out, '[')
	for i, value := range values {
		if i > 0 {
			out = append(out, ',')
		}
		if value == nil {
			out = append(out, "null"...)
		} else {
			out = pg.AppendJSONString(out, value)
		}
	}
	return append(out, ']')
}
