package port_test

import (
	"net/http"
	"testing"

	"postern/internal/api"
	"postern/internal/pinnedtls"
	ht "postern/internal/test/hubtest"
	"postern/internal/wire"
)

func TestOnlyAMembersSignatureIsAnswered(t *testing.T) {
	h := startMembers(t, "a")
	member := h.AddNode(api.InviteRequest{Name: "web1"}, "app/KEY")
	h.Store("app/KEY=1")
	ctx := t.Context()
	post := func(path string, alter func(body []byte)) int {
		conn, err := pinnedtls.Dial(ctx, h.all["a"].url, h.Members.Keyring.Pin(), pinnedtls.HTTP2)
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
}
