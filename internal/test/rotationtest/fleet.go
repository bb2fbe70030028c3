// Package rotationtest sets up a rotation with real programs and a real server, and has
// clients log in from the delivered files meanwhile. The tests and the benchmarks share it.
package rotationtest

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/localapi"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/test/testserver"
)

const (
	// Name is that of the check and its rotation.
	Name = "app-db"
	// Rotator is the config of db1, the node that reaches the server.
	Rotator = "allow_checks = [\"localhost\"]\nallow_rotations = [\"localhost\"]\n"

	target = "[[target]]\nname = \"login\"\npath = \"out/login\"\nsecrets = [\"app/USER\", \"app/PASSWORD\"]\nformat = \"json\"\n"
)

// Login is what a delivered file holds.
type Login struct {
	User     string `json:"USER"`
	Password string `json:"PASSWORD"`
}

// ReadLogin reads a delivered file.
func ReadLogin(path string) (l Login, err error) {
	content, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(content, &l)
	}
	return l, err
}

// Fleet is a hub that rotates DB's password, and the nodes that are given it.
type Fleet struct {
	t     testing.TB
	Hub   *testfleet.Hub
	DB    *testserver.Rotatable
	Nodes []*testfleet.Node
	Files []string
	// config ends in the rotation's table.
	config string
}

// Start configures hub, and adds so many nodes with a target. The caller adds db1.
func Start(t testing.TB, hub *testfleet.Hub, db *testserver.Rotatable, nodes int, keepOld time.Duration) *Fleet {
	t.Helper()
	f := &Fleet{t: t, Hub: hub, DB: db}
	hub.Set("app/USER", db.Users[0]).OK()
	hub.Set("app/PASSWORD", testserver.FirstPassword).OK()
	hub.Set("db/ADMIN", testserver.AdminPassword).OK()
	users := ""
	if len(db.Users) == 2 {
		users = fmt.Sprintf("users = [%q, %q]", db.Users[0], db.Users[1])
	}
	f.config = fmt.Sprintf(`
[[check]]
name = %[1]q
kind = %[2]q
address = %[3]q
database = %[4]q
user_secret = "app/USER"
secret = "app/PASSWORD"
from = ["db1"]
every = "1h"
timeout = "30s"

[[rotation]]
check = %[1]q
admin_user = %[5]q
admin_secret = "db/ADMIN"
keep_old = %[6]q
%[7]s`, Name, db.Kind, db.Address, db.Database, testserver.AdminUser, keepOld, users)
	hub.Reconfigure(f.config)
	for i := range nodes {
		node := hub.AddNode(fmt.Sprint("web", i+1), config.Dial, target)
		f.Nodes, f.Files = append(f.Nodes, node), append(f.Files, node.Path("out/login"))
	}
	for _, file := range f.Files {
		testfleet.Eventually(t, func() error { _, err := ReadLogin(file); return err })
	}
	return f
}

// SetTimeouts sets that of the check and that of a step, for a test that must wait them out.
func (f *Fleet) SetTimeouts(timeout time.Duration) {
	f.t.Helper()
	line := fmt.Sprintf("timeout = %q", timeout)
	f.Hub.Reconfigure(strings.Replace(f.config, `timeout = "30s"`, line, 1) + "\n" + line + "\n")
}

// InForce is the login that every node has.
func (f *Fleet) InForce() (first Login) {
	f.t.Helper()
	for i, file := range f.Files {
		login, err := ReadLogin(file)
		if i == 0 {
			first = login
		}
		if err != nil || login != first {
			f.t.Fatalf("%s has %v, and %s has %v: %v", f.Files[0], first, file, login, err)
		}
	}
	return first
}

// AwaitIdle waits until no turn is under way, and returns how the rotation stands.
func (f *Fleet) AwaitIdle() (r api.Rotation) {
	f.t.Helper()
	testfleet.Eventually(f.t, func() error {
		all, err := api.ListRotations.Do(f.Hub.Context(), f.Hub.API, localapi.None{})
		if err != nil {
			return err
		}
		if r = all[0]; r.Step != api.StepIdle || r.Asked {
			return fmt.Errorf("the rotation is at %s, and waits for %s", r.Step, r.WaitsFor)
		}
		return nil
	})
	return r
}

// Rotate goes through one whole turn, which must succeed.
func (f *Fleet) Rotate() {
	f.t.Helper()
	f.Hub.Run("rotate", Name, "--wait").OK()
	if r := f.AwaitIdle(); r.Failure != "" {
		f.t.Fatal(r.Failure)
	}
}

// Expect fails unless the server takes one login, and refuses the others for their passwords.
func (f *Fleet) Expect(works Login, refused ...Login) {
	f.t.Helper()
	if err := f.DB.LogIn(works.User, works.Password); err != nil {
		f.t.Fatalf("the delivered password does not work: %v", err)
	}
	for _, old := range refused {
		if err := f.DB.LogIn(old.User, old.Password); !testserver.WrongPassword(err) {
			f.t.Fatalf("an old password is not refused: %v", err)
		}
	}
}
