// Package localapi is typed calls over HTTP on a Unix socket, where the kernel
// names the caller. The hub's admin API and the node's control socket use it.
//
// A call is POST /v1/NAME with a JSON body. The response is lines of JSON, each
// {"result": ...} or {"error": "...", "code": "...", "detail": ...}.
package localapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"

	"postern/internal/fastjson"
)

// Call is an operation with one result. Stream is one with any number.
type (
	Call[Request, Result any]   string
	Stream[Request, Result any] string
)

// None is the request or result of a call that has none.
type None struct{}

type line[Result any] struct {
	Result *Result         `json:"result,omitempty"`
	Error  string          `json:"error,omitempty"`
	Code   string          `json:"code,omitempty"`
	Detail json.RawMessage `json:"detail,omitempty"`
}

// Client calls one server.
type Client struct {
	// Around, if set, wraps each call, and may call try more than once. answered says whether any result came.
	Around func(ctx context.Context, call string, try func() (answered bool, err error)) error

	transport http.Transport
}

// NewClient makes a client that connects by dial.
func NewClient(dial func(context.Context) (net.Conn, error)) *Client {
	return &Client{transport: http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := dial(ctx)
			if err != nil {
				return nil, unreachedError{err}
			}
			return conn, nil
		},
		DisableCompression:  true,
		MaxIdleConnsPerHost: 64,
	}}
}

// Close ends the client's idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Do makes the call.
func (call Call[Request, Result]) Do(ctx context.Context, c *Client, request Request) (result Result, err error) {
	err = Stream[Request, Result](call).Each(ctx, c, request, func(r Result) error {
		result = r
		return nil
	})
	return result, err
}

// Each makes the call, and hands over each result as it comes.
func (stream Stream[Request, Result]) Each(ctx context.Context, c *Client, request Request, each func(Result) error) error {
	body, err := fastjson.Marshal(request)
	if err != nil {
		return err
	}
	defer clear(body)
	if len(body) > maxRequest {
		return fmt.Errorf("the request has %d bytes, and the limit is %d", len(body), maxRequest)
	}
	if c.Around == nil {
		return stream.post(ctx, c, body, each)
	}
	return c.Around(ctx, string(stream), func() (answered bool, err error) {
		err = stream.post(ctx, c, body, func(result Result) error {
			answered = true
			return each(result)
		})
		return answered, err
	})
}

func (stream Stream[Request, Result]) post(ctx context.Context, c *Client, body []byte, each func(Result) error) error {
	url := "http://postern/v1/" + string(stream)
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := c.transport.RoundTrip(post)
	if IsUnreached(err) {
		return err
	}
	if err != nil {
		return lostError{err}
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return errors.New("the running service does not know this command: restart it after an upgrade")
	}
	for decoder := fastjson.NewDecoder(response.Body); ; {
		var next line[Result]
		switch found, err := decoder.Next(&next); {
		case err != nil:
			return lostError{fmt.Errorf("the service's answer broke off: %w", err)}
		case !found:
			return nil
		case next.Error != "":
			return ServiceError{Message: next.Error, Code: next.Code, Detail: next.Detail}
		case next.Result == nil: // null, as a nil slice or map is sent
			next.Result = new(Result)
		}
		if err := each(*next.Result); err != nil {
			return err
		}
	}
}
