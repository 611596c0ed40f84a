// Package client calls a server's HTTP API. If no server is running in a data directory, it starts
// a temporary one.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/internal/build"
	"github.com/larder-cache/larder/server/datadir"
	"github.com/larder-cache/larder/server/httpapi"
)

// A Client is connected to one server.
type Client struct {
	// Temporary reports that the server stops when its last client disconnects.
	Temporary bool

	base       *url.URL
	token      string
	http       *http.Client
	clientLock *datadir.ClientLock
}

// New returns a client of the server at address.
func New(address, token string) (*Client, error) {
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, apierror.Usage{Err: errors.New("--server: not a URL such as http://127.0.0.1:8470")}
	}
	base.User, base.RawQuery, base.Fragment = nil, "", ""
	return &Client{base: base, token: token, http: &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment},
		// No route redirects, and a redirect would turn a POST into a GET.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Close releases the client. The last client of a temporary server waits for the server to stop.
func (c *Client) Close(ctx context.Context) error {
	c.http.CloseIdleConnections()
	if c.clientLock == nil {
		return nil
	}
	return c.clientLock.Release(ctx)
}

// send returns the body of a successful response. An error response is returned as an
// *httpapi.Error.
func (c *Client) send(ctx context.Context, method, path string, body any) (io.ReadCloser, error) {
	var payload []byte
	if body != nil {
		var err error
		if payload, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.base.String(), "/")+path, bytes.NewReader(payload))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("User-Agent", httpapi.CommandAgent+build.Version())
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.wrapConnectionError(ctx, err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer func() { _ = response.Body.Close() }()
	return nil, c.decodeError(response)
}

func (c *Client) decodeError(response *http.Response) error {
	problem := &httpapi.Error{}
	if json.NewDecoder(response.Body).Decode(problem) != nil || problem.Detail == "" {
		return fmt.Errorf("%s responded with %q, which is not a larder error response", c.base, response.Status)
	}
	for _, detail := range problem.Errors {
		problem.Detail += "; " + strings.TrimPrefix(detail.Location+": "+detail.Message, ": ")
	}
	if problem.Position > 0 {
		problem.Detail += fmt.Sprintf(" (at character %d)", problem.Position)
	}
	return problem
}

// wrapConnectionError adds the server's address to a connection error.
func (c *Client) wrapConnectionError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the server at %s closed the connection", c.base)
	}
	return fmt.Errorf("no response from the server at %s: %w", c.base, err)
}

func call[Result any](ctx context.Context, c *Client, method, path string, body any) (Result, error) {
	var result Result
	response, err := c.send(ctx, method, path, body)
	if err != nil {
		return result, err
	}
	defer func() { _ = response.Close() }()
	if err := json.NewDecoder(response).Decode(&result); err != nil {
		return result, c.wrapConnectionError(ctx, err)
	}
	return result, nil
}
