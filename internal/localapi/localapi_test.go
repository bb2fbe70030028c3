package localapi

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	echo   Call[[]string, []string] = "echo"
	whoami Call[None, Caller]       = "whoami"
	broken Stream[None, int]        = "broken"
)

// serve returns a client of the calls above, and the socket's path, which is longer than an address can be.
func serve(t *testing.T) (*Client, string) {
	path := filepath.Join(t.TempDir(), strings.Repeat("d", 120), "api.sock")
	listener, err := Listen(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	mux := http.NewServeMux()
	Handle(mux, echo, func(_ Caller, words []string) ([]string, error) { return words, nil })
	Handle(mux, whoami, func(caller Caller, _ None) (Caller, error) { return caller, nil })
	HandleStream(mux, broken, func(_ context.Context, _ Caller, _ None, emit func(int) error) error {
		return errors.Join(emit(1), errors.New("it broke"))
	})
	go func() { _ = Serve(t.Context(), listener, mux) }() // until the test ends
	client := NewClient(func(ctx context.Context) (net.Conn, error) { return Dial(ctx, path) })
	t.Cleanup(client.Close)
	return client, path
}

func TestEmptyResultIsNoError(t *testing.T) {
	client, _ := serve(t)
	for _, words := range [][]string{nil, {}, {"word"}} {
		if got, err := echo.Do(t.Context(), client, words); err != nil || !slices.Equal(got, words) {
			t.Errorf("%#v came back as %#v, %v", words, got, err)
		}
	}
}

func TestStreamEndsInItsError(t *testing.T) {
	client, _ := serve(t)
	var sum int
	err := broken.Each(t.Context(), client, None{}, func(n int) error { sum += n; return nil })
	if sum != 1 || err == nil || err.Error() != "it broke" {
		t.Errorf("got %d, then %v", sum, err)
	}
}

func TestSocketIsPrivateAndNamesItsCaller(t *testing.T) {
	client, path := serve(t)
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the socket is %v, %v", info, err)
	}
	if _, err := Listen(t.Context(), path); err == nil {
		t.Error("a second server took over a live socket")
	}
	if caller, err := whoami.Do(t.Context(), client, None{}); err != nil || caller.UID != os.Geteuid() || caller.Name == "" {
		t.Errorf("the caller is %+v, %v", caller, err)
	}
}
