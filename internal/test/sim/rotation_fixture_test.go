package sim

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/hub/alerts"
	"postern/internal/hub/config"
	"postern/internal/hub/store"
	"postern/internal/localapi"
)

const (
	mayRotate = "allow_rotations = ['" + DatabaseAddress + "']"
	// The webhook has no address, so its alerts wait in the database.
	databaseCheck = `
[[webhook]]
name = "nowhere"
url_file = "absent"

[[check]]
name = "db"
kind = "postgres"
address = "` + DatabaseAddress + `"
user_secret = "db/USER"
secret = "db/PW"
from = ["db1"]
every = "1h"
`
	twoUsers = databaseCheck + `
[[rotation]]
check = "db"
users = ["app_a", "app_b"]
admin_user = "rotator"
admin_secret = "admin/PW"
`
	atOnce = twoUsers + "keep_old = '0s'\n"
	// longestStep outlasts the wait for a step whose result is lost.
	longestStep = 40 * time.Second
)

var firstLogin = Login{"app_a", "the-first-password"}

// rotating is a world in which db1 rotates the password that web1 takes as it is, and web2 in a URL.
// Its test fails if a file ever has a login that does not work.
type rotating struct {
	*World
	db, web1, web2 *Node
	// excused are the nodes whose files may hold a dead password.
	excused atomic.Pointer[[]*Node]
}

func runRotating(t *testing.T, hubConfig string, test func(*rotating)) {
	t.Helper()
	Run(t, hubConfig, func(world *World) {
		w := &rotating{World: world}
		w.Database.Accept(firstLogin)
		w.Must(w.store(api.Care{}, "db/USER", firstLogin.User, "db/PW", firstLogin.Password, "admin/PW", AdminPassword))
		w.Edited(w.Hub.Derive(t.Context(), Root, api.DeriveRequest{
			Name: "app/URL", Template: Plain(`postgres://{{ secret "db/USER" }}:{{ secret "db/PW" | url }}@db1/app`),
		}))
		w.db, w.web1, w.web2 = w.NewNode("db1", mayRotate), w.NewNode("web1", Target("app", "db/*")), w.NewNode("web2", Target("app", "app/*"))
		for _, n := range w.Nodes {
			n.Enrol()
		}
		w.Rest()
		w.excuse()
		w.watchLogins(w.web1, w.web2)
		test(w)
		w.Pass(time.Second) // for a step that is running
	})
}

func (w *rotating) excuse(nodes ...*Node) { w.excused.Store(&nodes) }

func (w *rotating) watchLogins(nodes ...*Node) {
	look := func(n *Node) {
		for _, excused := range *w.excused.Load() {
			if n == excused {
				return
			}
		}
		if login := n.login(); login != (Login{}) && !w.Database.Accepts(login) {
			w.T.Errorf("%s has a login for %s that does not work, after %v", n.Name, login.User, w.Database.Actions())
		}
	}
	for _, n := range nodes {
		n.Watch(func(string, Content) { look(n) })
	}
	w.Database.OnChange = func() {
		for _, n := range nodes {
			look(n)
		}
	}
}

// login is the one in the node's file, if it has one.
func (n *Node) login() Login {
	var file struct{ USER, PW, URL string }
	if text, err := os.ReadFile(n.Path("app")); err != nil || json.Unmarshal(text, &file) != nil {
		return Login{}
	}
	if address, err := url.Parse(file.URL); err == nil && file.URL != "" {
		file.USER = address.User.Username()
		file.PW, _ = address.User.Password()
	}
	return Login{file.USER, file.PW}
}

// store takes names and values in turn.
func (w *rotating) store(care api.Care, pairs ...string) error {
	values := api.Values{}
	for i := 0; i < len(pairs); i += 2 {
		values[pairs[i]] = Plain(pairs[i+1])
	}
	return Err(w.Hub.Set(w.T.Context(), Root, api.SetRequest{Values: values, Care: care}))
}

func (w *rotating) inVault() Login { return Login{w.Get("db/USER"), w.Get("db/PW")} }

func (w *rotating) ask(now bool) api.RotationAsked {
	w.T.Helper()
	asked, err := w.Hub.RotateSecret(Root, api.RotationRequest{Name: "db", Now: now})
	w.Must(err)
	return asked
}

func (w *rotating) await(asked api.RotationAsked) error {
	wait := api.RotationWait{Name: asked.Name, Turn: asked.Turn, Timeout: 2 * time.Minute}
	return w.Hub.AwaitRotation(w.T.Context(), Root, wait, func(api.Rotation) error { return nil })
}

// rotate is `rotate db --wait`.
func (w *rotating) rotate() error { return w.await(w.ask(false)) }

func (w *rotating) rotations() []api.Rotation {
	w.T.Helper()
	list, err := w.Hub.ListRotations(Root, localapi.None{})
	w.Must(err)
	return list
}

func (w *rotating) rotation() api.Rotation { return only(w.World, w.rotations()) }

func (w *rotating) expectStep(want api.RotationStep) {
	w.T.Helper()
	if r := w.rotation(); r.Step != want {
		w.T.Fatalf("want the step %s: %+v", want, r)
	}
}

// expectOnly wants the server to accept one login, and the vault and every file to have it.
func (w *rotating) expectOnly(login Login) {
	w.T.Helper()
	count, _ := w.Database.Count()
	expect(w.World, "logins on the server", count, 1)
	expect(w.World, "the server accepts it", w.Database.Accepts(login), true)
	expect(w.World, "the vault", w.inVault(), login)
	expect(w.World, "web1", w.web1.login(), login)
	expect(w.World, "web2", w.web2.login(), login)
}

// expectRotated wants a turn to have replaced a login, and to be over.
func (w *rotating) expectRotated(before Login) {
	w.T.Helper()
	w.expectStep(api.StepIdle)
	expect(w.World, "the failure", w.rotation().Failure, "")
	expect(w.World, "the password is new", w.inVault().Password != before.Password, true)
	w.expectOnly(w.inVault())
}

func (w *rotating) expectActions(want string) {
	w.T.Helper()
	expect(w.World, "the steps at the server", fmt.Sprint(w.Database.Actions()), "["+want+"]")
}

// alert returns the message of the one that is firing, if any.
func (w *rotating) alert(kind config.AlertKind) (message string) {
	w.Must(w.Hub.DB.View(func(tx store.Tx) error {
		return store.EachJSON(tx, store.Firing, func(_ string, c *alerts.Condition) {
			if c.Kind == kind {
				message = c.Message
			}
		})
	}))
	return message
}

func (w *World) expectText(got any, want string) {
	w.T.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		w.T.Errorf("got %q, want %q in it", fmt.Sprint(got), want)
	}
}
