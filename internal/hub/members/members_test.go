package members_test

import (
	"strings"
	"testing"

	"postern/internal/api"
	ht "postern/internal/test/hubtest"
)

func TestATokenForSeveralNodesTakesNoNameThatIsSpokenFor(t *testing.T) {
	h := ht.Open(t, "")
	h.AddNode(api.InviteRequest{Name: "web-active"})
	h.AddNode(api.InviteRequest{Name: "web-revoked"})
	ht.Must(t, ht.ErrOf(h.Revoke(ht.Root, "web-revoked")))
	h.Token(api.InviteRequest{Name: "web-invited"})
	token := h.Token(api.InviteRequest{Name: "web", Count: 1})
	for host, want := range map[string]string{"active": "is taken", "revoked": "a revoked node's", "invited": "an invite of its own"} {
		if _, err := h.Spend(token, host); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("web-%s: got %v", host, err)
		}
	}
	ht.Must(t, ht.ErrOf(h.Spend(token, "new")))
	h.AddNode(api.InviteRequest{Name: "web-revoked"})
}

func TestARotationVoidsInvitesAndIsToldToNodesFirst(t *testing.T) {
	h := ht.Open(t, "")
	n := h.AddNode(api.InviteRequest{Name: "web1"}, "app/KEY")
	token, before := h.Token(api.InviteRequest{Name: "web2"}), n.Report
	ht.Must(t, ht.ErrOf(h.Rotate(ht.Root, api.RotateRequest{Key: api.TransportKey})))
	if _, err := h.Spend(token, ""); err == nil {
		t.Error("a token that pins the old key was taken")
	}
	node := h.Registry.Node(n.ID)
	if renewal := h.Members.Renewal(node, &before); renewal.Hub.Transport == before.Hub.Transport || renewal.Hub != h.Members.PublicKeys() {
		t.Errorf("the renewal is %+v", renewal)
	}
	if h.Members.PinsOf(node) != before.Hub {
		t.Error("the node is taken to pin keys that it has not reported")
	}
}

func TestATokenForSeveralNodesTakesNoPlaceInTheConfig(t *testing.T) {
	t.Parallel()
	h := ht.Open(t, `
check = [{name = "db", kind = "tcp", address = "127.0.0.1:1", from = ["ci-check"]}]
upload = [{from = ["ci-upload"], prefixes = ["keys"]}]
grant = [{to = ["ci-grant"], prefixes = ["db"]}]
`)
	token := h.Token(api.InviteRequest{Name: "ci", Count: 9})
	for _, host := range []string{"check", "upload", "grant"} {
		if _, err := h.Spend(token, host); err == nil || !strings.Contains(err.Error(), "a token of its own") {
			t.Errorf("ci-%s: got %v", host, err)
		}
		h.AddNode(api.InviteRequest{Name: "ci-" + host})
	}
	ht.Must(t, ht.ErrOf(h.Spend(token, "other")))
}
