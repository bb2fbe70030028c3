//go:build bench

package bench

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/rotationtest"
	"postern/internal/test/testfleet"
	"postern/internal/test/testserver"
)

// TestWholeRotation times a turn from the request until the old password is proved to be refused.
func TestWholeRotation(t *testing.T) {
	for _, name := range slices.Sorted(maps.Keys(testserver.Rotatables)) {
		t.Run(name, func(t *testing.T) {
			f := rotationtest.Start(t, startHub(t, ""), testserver.Rotatables[name](t), 20, 0)
			f.Hub.AddNode("db1", config.Dial, rotationtest.Rotator)
			var took samples
			for range many(20) {
				time.Sleep(changeGap)
				old := f.InForce()
				took = append(took, timed(func() {
					asked, err := api.RotateSecret.Do(t.Context(), f.Hub.API, api.RotationRequest{Name: rotationtest.Name})
					testfleet.Must(t, err)
					wait := api.RotationWait{Name: rotationtest.Name, Turn: asked.Turn, Timeout: time.Minute}
					testfleet.Must(t, api.AwaitRotation.Each(t.Context(), f.Hub.API, wait, func(api.Rotation) error { return nil }))
				}))
				f.Expect(f.InForce(), old)
			}
			figure("whole rotation, 20 nodes, "+name, "%s", took)
		})
	}
}

// TestRefusedLogins has one client log in to PostgreSQL from its file every 50 ms, through seven rotations.
func TestRefusedLogins(t *testing.T) {
	const turns, apart = 7, 10 * time.Second
	measure := func(t *testing.T, what string, db *testserver.Rotatable, file string, rotate func()) {
		stop := rotationtest.StartClients(t, db, []string{file}, 50*time.Millisecond)
		for range turns {
			old, err := rotationtest.ReadLogin(file)
			testfleet.Must(t, err)
			rotate()
			testfleet.Eventually(t, func() error {
				if now, err := rotationtest.ReadLogin(file); err != nil || now == old {
					return fmt.Errorf("the file has no new password: %w", err)
				}
				return nil
			})
		}
		tally := stop()
		figure(what+": logins refused over seven rotations", "%d of %d", len(tally.Failures), tally.Logins)
	}

	t.Run("Postern", func(t *testing.T) {
		f := rotationtest.Start(t, startHub(t, ""), testserver.Rotatables["postgres"](t), 1, time.Second)
		f.Hub.AddNode("db1", config.Dial, rotationtest.Rotator)
		ticker := time.NewTicker(apart)
		defer ticker.Stop()
		measure(t, "Postern", f.DB, f.Files[0], func() {
			<-ticker.C
			f.Rotate()
		})
	})
	t.Run("Vault", func(t *testing.T) {
		v, db := startVault(t), testserver.Rotatables["postgres"](t)
		for _, step := range [][2]string{
			{"sys/mounts/database", `{"type": "database"}`},
			{"database/config/app", fmt.Sprintf(`{"plugin_name": "postgresql-database-plugin", "allowed_roles": "app", "username": %q, "password": %q,
				"connection_url": "postgresql://{{username}}:{{password}}@%s/postgres?sslmode=disable"}`, testserver.AdminUser, testserver.AdminPassword, db.Address)},
			{"database/static-roles/app", fmt.Sprintf(`{"db_name": "app", "username": %q, "rotation_period": %q}`, db.Users[0], apart)},
			{"sys/policies/acl/app", `{"policy": "path \"database/static-creds/app\" { capabilities = [\"read\"] }"}`},
		} {
			testfleet.Must(t, v.call(step[0], step[1], nil))
		}
		files, _ := v.startAgentsWith(t, 1, "5m", // which is the default
			`{{ with secret "database/static-creds/app" }}{"USER": "{{ .Data.username }}", "PASSWORD": "{{ .Data.password }}"}{{ end }}`)
		measure(t, "Vault's static role", db, files[0], func() {})
	})
}
