package e2e

import (
	"fmt"
	"strings"
	"testing"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/rotationtest"
	"postern/internal/test/testfleet"
	"postern/internal/test/testserver"
)

func TestRotationCommandsSayWhatTheyWaitFor(t *testing.T) {
	t.Parallel()
	hub, metrics := testfleet.NewHub(t), testfleet.Address()
	hub.Configure(fmt.Sprintf("metrics_listen = %q", metrics))
	hub.Start()
	hub.Init()
	hub.Run("rotations").Exits(0, "There are no rotations")
	f := rotationtest.Start(t, hub, testserver.Rotatables["valkey"](t), 2, 0)
	hub.AddNode("db1", config.Listen, rotationtest.Rotator)
	first := f.InForce()

	hub.Run("rotate", "app-bd").Exits(1, "did you mean app-db?")
	if said := hub.Run("rotate", "nothing").Stderr; strings.Count(said, "\n") != 1 {
		t.Errorf("want one line on a rotation that does not exist: %s", said)
	}
	hub.Run("rotate", "certificat").Exits(1, "did you mean certificate?")
	hub.Run("rotate", "--now").Exits(2, "name the rotation")
	hub.Run("rotate", "app-db", "--abandon").Exits(1, "no turn of this rotation is under way")
	hub.Run("rotate", "app-db", "--dry-run").Exits(0, "would be rewritten")
	f.Expect(first)

	f.Nodes[1].Stop()
	hub.AwaitNode("web2", api.Offline)
	hub.Run("rotate", "app/PASSWORD").Exits(0, "Rotation app-db begins")
	const waits = "it waits for every target to have the password in force: web2/login (offline)"
	hub.Eventually(func() error {
		if status := hub.Run("status").OK(); !strings.Contains(status, "Rotation app-db is in the step deliver: "+waits) {
			return fmt.Errorf("status is %s", status)
		}
		return nil
	})
	hub.Run("rotations").Exits(0, waits)
	hub.Run("rotate", "app-db", "--wait", "--timeout", "50ms").Exits(3, "web2/login (offline)")
	hub.Set("app/PASSWORD", "by-hand").Exits(1, "postern rotate app-db --abandon")
	if _, text := fetch(t, "http://"+metrics+"/metrics", nil); !strings.Contains(text, `postern_rotation_step{rotation="app-db",step="deliver"} 1`) {
		t.Errorf("the metrics lack the step:\n%s", text)
	}
	f.Expect(first)

	hub.Run("rotate", "app-db", "--now", "--wait").Exits(3, "do not have the new one: web2/login (offline)")
	latest, err := rotationtest.ReadLogin(f.Files[0])
	testfleet.Must(t, err)
	f.Expect(latest, first)
	hub.Run("history", "app/PASSWORD").Exits(0, "retired")
	hub.Run("rollback", "app/PASSWORD").Exits(1, "a rotation has retired this value")
	if r := testfleet.JSON[[]api.Rotation](hub, "rotations")[0]; r.Step != api.StepIdle || r.Last.IsZero() || r.CutOff.Count != 1 {
		t.Errorf("got %+v", r)
	}
}
