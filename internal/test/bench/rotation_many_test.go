//go:build bench

package bench

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/localapi"
	"postern/internal/node/config"
	"postern/internal/secret"
	"postern/internal/test/rotationtest"
	"postern/internal/test/testfleet"
	"postern/internal/test/testserver"
)

// TestManyRotations has 1,000 users of one server fall due at once, and times pushes of another secret meanwhile.
func TestManyRotations(t *testing.T) {
	const count, folders, every = 1000, 20, 20 * time.Second
	db, hub := testserver.Rotatables["valkey"](t), startHub(t, "")
	secretOf := func(i int) string { return fmt.Sprintf("app/f%d/PW_%d", i%folders, i) }
	values := api.Values{"db/ADMIN": api.Plain{Value: secret.New([]byte(testserver.AdminPassword))}}
	var rules, targets strings.Builder
	for i := range count {
		db.Redis.Do(t, "ACL", "SETUSER", fmt.Sprint("u", i), "on", ">"+testserver.FirstPassword, "+ping")
		values[secretOf(i)] = api.Plain{Value: secret.New([]byte(testserver.FirstPassword))}
		fmt.Fprintf(&rules, "[[check]]\nname = 'u%d'\nkind = 'redis'\naddress = %q\nuser = 'u%[1]d'\nsecret = %[3]q\nfrom = ['db1']\nevery = '1h'\n"+
			"[[rotation]]\ncheck = 'u%[1]d'\nadmin_user = %[4]q\nadmin_secret = 'db/ADMIN'\nkeep_old = '0s'\n#every\n", i, db.Address, secretOf(i), testserver.AdminUser)
	}
	for i := range folders {
		fmt.Fprintf(&targets, "[[target]]\nname = 't%d'\npath = 'out/t%[1]d'\nformat = 'json'\nsecrets = ['app/f%[1]d/*']\n", i)
	}
	_, err := api.Set.Do(t.Context(), hub.API, api.SetRequest{Values: values})
	testfleet.Must(t, err)
	hub.AddNode("db1", config.Dial, rotationtest.Rotator)
	hub.AddNode("web1", config.Dial, targets.String())
	_, files := addNodes(t, hub, 1, config.Dial)
	push := func() samples { return deliveries(t, 20, changeGap/4, files, setter(t, hub, "app/PASSWORD")) }
	all := func(are func(api.Rotation) bool) bool {
		list, err := api.ListRotations.Do(t.Context(), hub.API, localapi.None{})
		testfleet.Must(t, err)
		if i := slices.IndexFunc(list, func(r api.Rotation) bool { return r.Failure != "" }); i >= 0 {
			t.Fatalf("%+v", list[i])
		}
		return len(list) == count && !slices.ContainsFunc(list, func(r api.Rotation) bool { return !are(r) })
	}

	hub.Reconfigure(strings.ReplaceAll(rules.String(), "#every", fmt.Sprintf("every = '%s'", every)))
	due := time.Now().Add(every)
	time.Sleep(every / 2)
	figure("change to file, before 1,000 rotations", "%s", push())
	time.Sleep(time.Until(due))
	// Each has begun by now, and without a schedule none begins again.
	testfleet.Eventually(t, func() error {
		if !all(func(r api.Rotation) bool { return r.Step != api.StepIdle || !r.Last.IsZero() }) {
			return errors.New("not all have begun")
		}
		return nil
	})
	hub.Reconfigure(rules.String())
	var during samples
	for !all(func(r api.Rotation) bool { return r.Step == api.StepIdle }) {
		if during = append(during, push()...); time.Since(due) > 5*time.Minute {
			t.Fatal("the rotations do not end")
		}
	}
	figure("1,000 rotations that fall due together", "%.1f s", time.Since(due).Seconds())
	figure("change to file, during them", "%s", during)
	for i := range count {
		password, err := api.Get.Do(t.Context(), hub.API, api.Ref{Name: secretOf(i)})
		testfleet.Must(t, err, db.LogIn(fmt.Sprint("u", i), string(password.Expose())))
		if err := db.LogIn(fmt.Sprint("u", i), testserver.FirstPassword); !testserver.WrongPassword(err) {
			t.Fatalf("the old password of u%d: %v", i, err)
		}
	}
}
