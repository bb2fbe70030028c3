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

// hubQuery is one request that is safe to repeat, so it can go to any hub that answers.
type hubQuery struct {
	routes *proxy.Routes
	hubs   []string
	pin    wire.Digest
	path   string
	body   []byte
}

// declinedError is a refusal with the hub's own reason. Every hub would give the same, so no other is asked.
type declinedError string

func (e declinedError) Error() string { return string(e) }

// ask tries the hubs until one answers. Each error begins with a hub's URL.
func (q hubQuery) ask(ctx context.Context) ([]byte, error) {
	var failures []error
	for untried := q.hubs; len(untried) > 0; {
		hubs := untried // a slow dial may still read this list after the loop has moved on
		dial := func(ctx context.Context, i int) (*pinnedtls.Conn, error) {
			return q.routes.Dial(ctx, hubs[i], q.pin, pinnedtls.HTTP1)
		}
		conn, reached, dialErrs := pinnedtls.DialFirst(ctx, len(hubs), dial)
		for i, err := range dialErrs {
			failures = append(failures, fmt.Errorf("%s: %w", hubs[i], err))
		}
		if dialErrs != nil {
			break
		}
		answer, err := q.post(ctx, conn)
		if err == nil {
			return answer, nil
		}
		err = fmt.Errorf("%s: %w", hubs[reached], err)
		if _, declined := errors.AsType[declinedError](err); declined {
			return nil, err
		}
		failures = append(failures, err)
		untried = slices.Concat(hubs[:reached], hubs[reached+1:])
	}
	return nil, errors.Join(failures...)
}

func (q hubQuery) post(ctx context.Context, conn *pinnedtls.Conn) ([]byte, error) {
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
