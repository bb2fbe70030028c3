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

// Try lets handler serve r. If the handler fails, Try returns the error and does not send it. started says whether
// results were sent. If none were, another handler can still serve r.
func Try(handler http.Handler, w http.ResponseWriter, r *http.Request) (started bool, err error) {
	t := &errorCatcher{ResponseWriter: w}
	handler.ServeHTTP(t, r)
	return t.started, t.err
}

type errorCatcher struct {
	http.ResponseWriter
	started bool
	err     error
}

func (t *errorCatcher) Unwrap() http.ResponseWriter { return t.ResponseWriter }

// ReadRequest returns the body of a call. Clear it after use.
func ReadRequest(r *http.Request) ([]byte, error) {
	if body, ok := r.Body.(bufferedBody); ok {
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
	r.Body = bufferedBody{r.Body, body}
	return r
}

type bufferedBody struct {
	io.ReadCloser
	bytes []byte
}
