package identity

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"postern/internal/node/proxy"
	"postern/internal/pinnedtls"
	"postern/internal/wire"
)

// question is one unsigned request that is safe to repeat, for whichever hub can answer it.
type question struct {
	routes *proxy.Routes
	hubs   []string
	pin    wire.Digest
	path   string
	body   []byte
}

// declinedError is the hub's own reason, which every member would give.
type declinedError string

func (e declinedError) Error() string { return string(e) }

// ask names the hub in each error.
func (q question) ask(ctx context.Context) (answer []byte, err error) {
	for left := slices.Clone(q.hubs); len(left) > 0; {
		conn, way, failures := pinnedtls.DialFirst(ctx, len(left), func(ctx context.Context, way int) (*pinnedtls.Conn, error) {
			return q.routes.Dial(ctx, left[way], q.pin, pinnedtls.HTTP1)
		})
		for i, failure := range failures {
			err = errors.Join(err, fmt.Errorf("%s: %w", left[i], failure))
		}
		if failures != nil {
			break
		}
		answer, failure := q.post(ctx, conn)
		if failure == nil {
			return answer, nil
		}
		failure = fmt.Errorf("%s: %w", left[way], failure)
		if _, declined := errors.AsType[declinedError](failure); declined {
			return nil, failure
		}
		err, left = errors.Join(err, failure), slices.Concat(left[:way], left[way+1:])
	}
	return nil, err
}

func (q question) post(ctx context.Context, conn *pinnedtls.Conn) ([]byte, error) {
	defer conn.Close()
	response, err := conn.Post(ctx, q.path, nil, q.body)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusForbidden {
		return nil, pinnedtls.Refusal(response, time.Now())
	}
	answer, err := wire.ReadBounded(response.Body, response.ContentLength, wire.MaxEnrollment)
	if err == nil && response.StatusCode == http.StatusForbidden {
		return nil, declinedError(wire.Printable(string(answer)))
	}
	return answer, err
}
