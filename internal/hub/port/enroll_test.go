package port_test

import (
	"io"
	"net/http"
	"testing"

	"postern/internal/api"
	"postern/internal/pinnedtls"
	ht "postern/internal/test/hubtest"
	"postern/internal/wire"
)

// docs/protocol.md lists these.
func TestWhatAnEnrolmentGets(t *testing.T) {
	h := startMembers(t, "a")
	invite, node := h.Token(api.InviteRequest{Name: "web1"}).Key, wire.NewSigningKey()
	request := func(named, signer wire.SigningKey, endpoint string) []byte {
		enrollment := wire.Enrollment{Invite: named.Public(), Keys: wire.NodeKeys{Signing: node.Public()}, Endpoint: endpoint}
		signed, err := enrollment.Sign(signer, node)
		ht.Must(t, err)
		return signed
	}
	for _, c := range []struct {
		name    string
		request []byte
		status  int
	}{
		{"no frame", []byte("{}"), http.StatusUnauthorized},
		{"a host that is no string", wire.Frame([]byte(`{"host":{}}`), nil, nil), http.StatusUnauthorized},
		{"a bad endpoint", request(invite, invite, "web1:7641"), http.StatusUnauthorized},
		{"a wrong signature", request(invite, node, ""), http.StatusUnauthorized},
		{"an unknown invite", request(node, node, ""), http.StatusForbidden},
		{"a good one", request(invite, invite, ""), http.StatusOK},
	} {
		conn, err := pinnedtls.Dial(t.Context(), h.all["a"].url, h.Members.Keyring.Pin(), pinnedtls.HTTP1)
		ht.Must(t, err)
		response, err := conn.Post(t.Context(), wire.EnrollPath, nil, c.request)
		ht.Must(t, err)
		body, err := io.ReadAll(response.Body)
		ht.Must(t, err, response.Body.Close())
		conn.Close()
		if response.StatusCode != c.status || (len(body) == 0) != (c.status == http.StatusUnauthorized) {
			t.Errorf("%s gets %d, with %q", c.name, response.StatusCode, body)
		}
	}
}
