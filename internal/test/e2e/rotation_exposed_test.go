package e2e

import (
	"fmt"
	"testing"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/rotationtest"
	"postern/internal/test/testfleet"
	"postern/internal/test/testserver"
	"postern/internal/wire"
)

func TestAllThatARevokedNodeHadIsRotatedOrListed(t *testing.T) {
	t.Parallel()
	f := rotationtest.Start(t, testfleet.StartHub(t), testserver.Rotatables["postgres"](t), 2, 0)
	f.Hub.AddNode("db1", config.Dial, rotationtest.Rotator, "--grant", "none")
	awaitCheck(t, f.Hub, rotationtest.Name, wire.Up, "")
	old := f.InForce()
	f.Hub.Run("link", "other/LINK", "app/PASSWORD").OK()
	f.Hub.Run("cp", "app/PASSWORD", "other/COPY").OK()
	f.Hub.Run("rotate", "--exposed-to", "web2").Exits(1, "web2 is not revoked")
	f.Hub.Run("node", "revoke", "web2").OK()
	f.Files = f.Files[:1]
	namesIn := func(listing []api.Listed) (names []string) {
		for _, l := range listing {
			names = append(names, l.Name)
		}
		return names
	}
	type outcome struct {
		Rotations []string
		ByHand    []api.Listed `json:"by_hand"`
	}
	for _, flag := range []string{"--dry-run", "--wait"} {
		f.Expect(old)
		got := testfleet.JSON[outcome](f.Hub, "rotate", "--exposed-to", "web2", flag)
		if said := fmt.Sprint(got.Rotations, namesIn(got.ByHand)); said != "[app-db] [other/COPY]" {
			t.Fatalf("with %s, the rotations and the rest are %s", flag, said)
		}
	}
	f.Expect(f.InForce(), old)
	if left := namesIn(testfleet.JSON[[]api.Listed](f.Hub, "ls", "--exposed-to", "web2")); fmt.Sprint(left) != "[other/COPY]" {
		t.Errorf("it still knows %s", left)
	}
}
