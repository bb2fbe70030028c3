package localapi

import (
	"context"
	"io"
	"net/http"
	"strings"

	"postern/internal/wire"
)

// NameOf returns the name of the call that r makes.
func NameOf(r *http.Request) string { return strings.TrimPrefix(r.URL.Path, "/v1/") }

// Try has handler serve r, but returns the error with which it would end the answer.
// started is whether the answer has results. If it has none, another handler can have a go.
func Try(handler http.Handler, w http.ResponseWriter, r *http.Request) (started bool, err error) {
	t := &trial{ResponseWriter: w}
	handler.ServeHTTP(t, r)
	return t.started, t.err
}

type trial struct {
	http.ResponseWriter
	started bool
	err     error
}

func (t *trial) Unwrap() http.ResponseWriter { return t.ResponseWriter }

// ReadRequest returns the body of a call. Clear it after use.
func ReadRequest(r *http.Request) ([]byte, error) {
	if body, ok := r.Body.(heldBody); ok {
		return body.bytes, nil
	}
	body, err := wire.ReadBounded(r.Body, r.ContentLength, maxRequest)
	if err != nil {
		return nil, &Error{Code: Invalid, Err: err}
	}
	return body, nil
}

// Replay returns r with a body that ReadRequest has returned. It is neither copied nor cleared.
func Replay(ctx context.Context, r *http.Request, body []byte) *http.Request {
	r = r.WithContext(ctx)
	r.Body = heldBody{r.Body, body}
	return r
}

type heldBody struct {
	io.ReadCloser
	bytes []byte
}
