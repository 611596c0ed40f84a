package query

import (
	"bytes"
	"encoding/json"

	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/query/results"
	"github.com/larder-cache/larder/query/translate"
)

// Rows is a query's result, read one row at a time. It is not safe for concurrent use.
type Rows struct {
	Columns []Column
	// Layer is the layer that served the query.
	Layer Layer
	// Datasets are those that the query reads, directly or through a view. The slice may be shared.
	Datasets []string

	rows    rowSource
	release func()
}

// A rowSource iterates over the rows of a result.
type rowSource interface {
	Next() bool
	Values() [][]byte
	Err() error
	Close()
}

// Next moves to the next row, and reports whether there is one.
func (r *Rows) Next() bool { return r.rows.Next() }

// NextBlock returns the next rows as wire protocol messages, if they are already encoded. They are
// valid until the next call. If ok is false, Next continues from the same position.
func (r *Rows) NextBlock() (block results.Block, ok bool) {
	if reader, encoded := r.rows.(*results.Reader); encoded {
		return reader.NextBlock()
	}
	return results.Block{}, false
}

// Values returns the row in PostgreSQL's text format, with nil for NULL. The values are valid until
// the next call of Next.
func (r *Rows) Values() [][]byte { return r.rows.Values() }

// AppendJSON appends the row as a JSON array.
func (r *Rows) AppendJSON(out []byte) []byte {
	out = append(out, '[')
	for i, value := range r.Values() {
		if i > 0 {
			out = append(out, ',')
		}
		if value == nil {
			out = append(out, "null"...)
		} else {
			out = pg.AppendJSON(out, value, r.Columns[i].Type)
		}
	}
	return append(out, ']')
}

// Err returns the error that stopped Next, if any.
func (r *Rows) Err() error { return r.rows.Err() }

// Close ends the query and releases its resources. It is idempotent.
func (r *Rows) Close() {
	r.rows.Close()
	r.release()
}

// A Param is the value of $1, $2 and so on, in PostgreSQL's text form. One without a
// type takes the type that its use implies.
type Param translate.Param

// UnmarshalJSON reads a parameter from any JSON value. An array is an SQL array, and an
// object is its own text.
func (p *Param) UnmarshalJSON(data []byte) error {
	value := string(bytes.TrimSpace(data))
	*p = Param{Text: pg.JSONText(value), Null: value == "null"}
	if value[0] != '[' {
		return nil
	}
	var params []Param
	if err := json.Unmarshal(data, &params); err != nil {
		return err
	}
	elements := make([]*string, len(params))
	for i := range params {
		if !params[i].Null {
			elements[i] = &params[i].Text
		}
	}
	p.Text = pg.FormatArray(elements)
	return nil
}

// MarshalJSON writes the parameter's text, or null.
func (p Param) MarshalJSON() ([]byte, error) {
	if p.Null {
		return []byte("null"), nil
	}
	return json.Marshal(p.Text)
}
