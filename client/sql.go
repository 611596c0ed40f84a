package client

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/larder-cache/larder/server/httpapi"
)

// A Receiver consumes a query's result as it is streamed.
type Receiver[Row any] interface {
	Begin(columns, types []string) error
	Row(Row) error
}

// SQL runs a query. Row is what each row's JSON array is decoded into, such as
// []*string where the request asks for text.
func SQL[Row any](ctx context.Context, c *Client, request httpapi.SQLRequest, receiver Receiver[Row]) error {
	body, err := c.send(ctx, http.MethodPost, "/v1/sql", request)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()

	decoder := streamDecoder{Decoder: json.NewDecoder(body)}
	var columns, types []string
	decoder.expect(json.Delim('{'), "columns")
	decoder.read(&columns)
	decoder.expect("types")
	decoder.read(&types)
	decoder.expect("rows", json.Delim('['))
	if decoder.err == nil {
		if err := receiver.Begin(columns, types); err != nil {
			return err
		}
	}
	for decoder.err == nil && decoder.More() {
		var row Row
		if decoder.read(&row); decoder.err == nil {
			if err := receiver.Row(row); err != nil {
				return err
			}
		}
	}
	decoder.expect(json.Delim(']'))

	if decoder.err == nil && decoder.More() {
		failure := &httpapi.Error{}
		decoder.expect("error")
		if decoder.read(failure); decoder.err == nil {
			return failure
		}
	}
	if decoder.expect(json.Delim('}')); decoder.err != nil {
		return c.wrapConnectionError(ctx, decoder.err)
	}
	return nil
}

// A streamDecoder decodes JSON incrementally and does nothing after its first error.
type streamDecoder struct {
	*json.Decoder
	err error
}

func (r *streamDecoder) read(target any) {
	if r.err == nil {
		r.err = r.Decode(target)
	}
}

func (r *streamDecoder) expect(tokens ...json.Token) {
	for _, expected := range tokens {
		if r.err != nil {
			return
		}
		var actual json.Token
		if actual, r.err = r.Token(); r.err == nil && actual != expected {
			r.err = errors.New("the response is not a query result")
		}
	}
}
