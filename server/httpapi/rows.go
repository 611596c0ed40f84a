package httpapi

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
)

const maxPageBytes = 16 << 20

// serveRows serves GET /v1/datasets/{name}/rows. Its parameters are named after the dataset's
// columns, so it cannot be a huma operation with a fixed schema.
func (f frontend) serveRows(w http.ResponseWriter, r *http.Request) {
	body, err := f.fetchPage(r)
	if err != nil {
		writeProblem(w, toProblem(err))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // fails only if the client has disconnected
}

func (f frontend) fetchPage(r *http.Request) ([]byte, error) {
	ctx, principal := r.Context(), callerPrincipal(r.Context())
	dataset, err := f.ops.Status.DescribeDataset(ctx, principal, r.PathValue("name"))
	if pg.Code(err) == pg.UndefinedTable {
		return nil, apierror.NotFound{Err: errors.New(err.Error())} // without its SQLSTATE, which would make it a 400
	} else if err != nil {
		return nil, err
	}
	params, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, apierror.Usage{Err: err}
	}
	request, err := parsePageRequest(dataset, params)
	if err != nil {
		return nil, apierror.Usage{Err: err}
	}
	rows, err := f.ops.SQL.Run(ctx, principal, query.Request{SQL: request.buildSQL(), Params: request.params})
	if err != nil {
		return nil, err
	}
	defer rows.Close()

	body, next := []byte(`{"rows":[`), []byte("null")
	for count, separator := int64(0), "\n"; rows.Next(); count, separator = count+1, ",\n" {
		if count == request.limit || len(body) > maxPageBytes {
			params.Set("offset", strconv.FormatInt(request.offset+count, 10))
			next = pg.AppendJSONString(nil, r.URL.EscapedPath()+"?"+params.Encode())
			break
		}
		body = appendObject(append(body, separator...), rows)
	}
	return fmt.Appendf(body, "],\n\"next\":%s}\n", next), rows.Err()
}

func appendObject(out []byte, rows *query.Rows) []byte {
	out = append(out, '{')
	for i, value := range rows.Values() {
		if i > 0 {
			out = append(out, ',')
		}
		if out = append(pg.AppendJSONString(out, rows.Columns[i].Name), ':'); value == nil {
			out = append(out, "null"...)
		} else {
			out = pg.AppendJSON(out, value, rows.Columns[i].Type)
		}
	}
	return append(out, '}')
}
