package port_test

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"testing"

	"postern/internal/api"
	"postern/internal/hub"
	"postern/internal/hub/port"
	"postern/internal/pinnedtls"
	ht "postern/internal/test/hubtest"
	"postern/internal/wire"
)

func TestOnlyAMembersSignatureIsAnswered(t *testing.T) {
	h := ht.Open(t, "")
	member := h.AddNode(api.InviteRequest{Name: "web1"}, "app/KEY")
	h.Store("app/KEY=1")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ht.Must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	seat := new(hub.Seat)
	seat.Take(h.Hub)
	go func() { ended <- port.Serve(ctx, listener, h.Members.Keyring, seat, slog.New(slog.DiscardHandler)) }()
	post := func(path string, alter func(body []byte)) int {
		conn, err := pinnedtls.Dial(ctx, "https://"+listener.Addr().String(), h.Members.Keyring.Pin(), pinnedtls.HTTP2)
		ht.Must(t, err)
		defer conn.Close()
		beat := member.Arrival()
		body, err := wire.ReadBounded(beat.Body, beat.Length, wire.MaxBeat)
		ht.Must(t, err)
		alter(body)
		response, err := conn.Post(ctx, path, &beat.Claim, body)
		ht.Must(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	keep, spoil := func([]byte) {}, func(body []byte) { body[len(body)/2] ^= 1 }
	if status := post(wire.BeatRoute.Path, spoil); status != http.StatusUnauthorized {
		t.Errorf("a beat that was altered gets %d", status)
	}
	if status := post("/other", keep); status != http.StatusUnauthorized {
		t.Errorf("another path gets %d", status)
	}
	if status := post(wire.BeatRoute.Path, keep); status != http.StatusOK {
		t.Errorf("a beat gets %d", status)
	}
	stop()
	ht.Must(t, <-ended)
}
