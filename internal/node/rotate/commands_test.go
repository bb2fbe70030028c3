package rotate

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"postern/internal/seal"
	"postern/internal/wire"
)

// vendor takes each key for which its folder has a file.
func vendor(t *testing.T, add string, makesValue bool) (u turn, expectKeys func(...string)) {
	dir := t.TempDir()
	keys := func() (names []string) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		return names
	}
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !slices.Contains(keys(), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")) {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(api.Close)
	if err := os.WriteFile(filepath.Join(dir, "key-1"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	script := func(text string) []string { return []string{"sh", "-ec", `cd "$0"; ` + text, dir} }

	u = newTurn(t)
	u.old.password, u.new.password, u.step.Commands = "key-1", "key-2", "vendor"
	u.probe = wire.Probe{Kind: wire.HTTP, URL: api.URL, Auth: wire.AuthBearer, TimeoutMS: 60_000}
	u.may.Checks = allowing(t, "", "localhost")
	u.may.Commands = []Commands{{"vendor", script(add), script(`rm -f "$(cat)"`), makesValue}}
	return u, func(want ...string) {
		t.Helper()
		if !slices.Equal(keys(), want) {
			t.Fatalf("the vendor has %q, not %q", keys(), want)
		}
	}
}

func TestCommandsAddAndRetire(t *testing.T) {
	u, expectKeys := vendor(t, `touch "$(cat)"`, false)
	u.do(wire.Rehearse)
	u.refuses(wire.Retire, "with the new password")
	u.refuses(wire.ProveRetired, "still takes")
	expectKeys("key-1")
	u.do(wire.Add, wire.Discard)
	expectKeys("key-1")
	u.do(wire.Add, wire.Add)
	expectKeys("key-1", "key-2")
	u.do(wire.Retire, wire.Retire, wire.ProveRetired)
	u.refuses(wire.Discard, "with the old password")
	expectKeys("key-2")

	u.step.Commands = "other"
	u.refuses(wire.Add, `no commands named "other"`)
	u.step.Commands = "/bin/sh"
	u.refuses(wire.Add, "invalid rotation")
}

func TestAVendorMakesOneKeyHoweverOftenItIsAsked(t *testing.T) {
	u, expectKeys := vendor(t, `test -e "$(cat)"; key=made-$(ls | wc -l); touch $key; echo $key`, true)
	for range 2 {
		hub, _ := seal.NewIdentity()
		u.step.AnswerKey = hub.Recipient()
		result := u.take(wire.Add)
		if value, err := hub.OpenMade(u.last, result.Envelope); err != nil || string(value.Expose()) != "made-1" {
			t.Fatalf("%+v opens as %q, %v", result, value.Expose(), err)
		}
	}
	expectKeys("key-1", "made-1")
	u.do(wire.Discard) // by a hub that got neither answer
	expectKeys("key-1")
}

func TestACommandThatFailsIsNotQuoted(t *testing.T) {
	for script, reason := range map[string]string{
		`value=$(cat); echo $value; echo $value >&2; exit 3`: "exit status 3",
		`true`:                     "must print the new value",
		`head -c 200000 /dev/zero`: "must print the new value",
		`cat`:                      "printed the value in use",
		`sleep 600`:                "longer than the rotation's timeout",
	} {
		u, _ := vendor(t, script, true)
		u.step.AnswerKey[0] = 9
		if strings.HasPrefix(script, "sleep") {
			u.step.TimeoutMS = 300
		}
		if result := u.take(wire.Add); result.Verdict == wire.Up || result.Envelope != nil || !strings.Contains(result.Reason, reason) {
			t.Errorf("%s: %+v", script, result)
		}
	}
}
