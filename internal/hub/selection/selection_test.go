package selection_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"postern/internal/api"
	"postern/internal/hub/admin"
	ht "postern/internal/test/hubtest"
)

var developer = admin.Caller{UID: 61001, Name: "dev"}

func openShop(t *testing.T) *ht.Hub {
	t.Parallel()
	hub := ht.Open(t, `[[access]]
		user = "dev"
		verbs = ["get"]
		prefixes = ["shop/prod/A", "shop/prod/B", "shop/prod/C", "shop/prod/UNSET", "shop/prod/db/E"]
		[[access]]
		user = "dev"
		verbs = ["ls"]
		prefixes = ["shop"]`)
	hub.Store("shop/common/A=common", "shop/common/Z=z", "shop/prod/A=a", "shop/prod/B=b", "shop/prod/C=c", "shop/prod/D=d",
		"shop/prod/db/E=e", "shop/production/F=f")
	return hub
}

func describe(values api.Values) string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		words = append(words, name+"="+string(values[name].Expose()))
	}
	return strings.Join(words, " ")
}

// rowsOf describes each audit row that work leaves.
func rowsOf(t *testing.T, hub *ht.Hub, work func()) (rows []string) {
	list := func() (all []api.AuditEntry) {
		ht.Must(t, hub.Audit(t.Context(), ht.Root, api.AuditRequest{}, func(page []api.AuditEntry) error {
			all = append(all, page...)
			return nil
		}))
		return all
	}
	before := len(list())
	work()
	for _, entry := range list()[before:] {
		rows = append(rows, fmt.Sprint(entry.Actor, " ", entry.Action, " ", entry.Secrets, " ", entry.Refused != ""))
	}
	return rows
}

func TestEnvironment(t *testing.T) {
	hub := openShop(t)
	for _, c := range []struct {
		caller  admin.Caller
		sources string
		want    string
		code    api.Code
	}{
		{ht.Root, "shop/common shop/prod", "A=a B=b C=c D=d Z=z", ""},
		{ht.Root, "shop/prod/ shop/common/*", "A=common B=b C=c D=d Z=z", ""},
		{ht.Root, "shop/common shop/prod/A shop/prod/db/E", "A=a E=e Z=z", ""},
		{ht.Root, "shop/common shop/prod shop/common/A", "A=common B=b C=c D=d Z=z", ""},
		{ht.Root, "shop/common shop/prdo", "", api.CodeNotFound},
		{ht.Root, "shop", "", api.CodeNotFound},
		{ht.Root, "shop/prod/A/", "", api.CodeNotFound},
		{ht.Root, "shop/*/A", "", api.CodeInvalid},
		{ht.Root, "/", "", api.CodeInvalid},
		{ht.Root, "", "", api.CodeInvalid},
		{developer, "shop/prod", "A=a B=b C=c", ""},
		{developer, "shop/prod/B shop/prod/db", "B=b E=e", ""},
		{developer, "shop/prod shop/prod/D", "", api.CodeForbidden},
		{developer, "shop/common shop/prod", "", api.CodeForbidden},
		{developer, "shop/prod/MISSING", "", api.CodeForbidden},
		{developer, "shop/prod/UNSET", "", api.CodeNotFound},
	} {
		got, err := hub.Environment(c.caller, strings.Fields(c.sources))
		if describe(got.Values) != c.want || api.CodeOf(err) != c.code {
			t.Errorf("%s, %q: got [%s], %v", c.caller.Name, c.sources, describe(got.Values), err)
		}
	}

	hub.Store("shop/prod/db/A=unreadable")
	if got, err := hub.Environment(developer, []string{"shop/prod/A", "shop/prod/db"}); api.CodeOf(err) != api.CodeForbidden {
		t.Errorf("in place of a value that may not be read, it got [%s], %v", describe(got.Values), err)
	}

	rows := rowsOf(t, hub, func() {
		ht.Must(t, ht.ErrOf(hub.Environment(developer, []string{"shop/prod"})))
		ht.Must(t, ht.ErrOf(hub.Environment(ht.Root, []string{"shop/common", "shop/prod/A"})))
	})
	want := []string{
		"dev run [{shop/prod/A 1} {shop/prod/B 1} {shop/prod/C 1}] false",
		"hub run [{shop/common/Z 1} {shop/prod/A 1}] false", // what was overridden was not read
	}
	if !slices.Equal(rows, want) {
		t.Errorf("the audit rows are %q", rows)
	}
}

func TestGetAndExportGiveAllOrNothing(t *testing.T) {
	hub := openShop(t)
	for _, c := range []struct {
		read        func(admin.Caller, []string) (api.Snapshot, error)
		caller      admin.Caller
		names, want string
		code        api.Code
	}{
		{hub.GetMany, developer, "shop/prod/B shop/prod/A shop/prod/B", "shop/prod/A=a shop/prod/B=b", ""},
		{hub.GetMany, developer, "shop/prod/A shop/prod/D", "", api.CodeForbidden},
		{hub.GetMany, developer, "shop/prod/A shop/prod/UNSET", "", api.CodeNotFound},
		{hub.GetMany, ht.Root, "shop/prod/A shop/common", "", api.CodeNotFound},
		{hub.ExportMany, ht.Root, "shop/prod/db shop/production shop/prod/db", "shop/prod/db/E=e shop/production/F=f", ""},
		{hub.ExportMany, developer, "shop/prod/A shop/prod", "", api.CodeForbidden},
	} {
		rows := rowsOf(t, hub, func() {
			got, err := c.read(c.caller, strings.Fields(c.names))
			if describe(got.Values) != c.want || api.CodeOf(err) != c.code {
				t.Errorf("%s, %q: got [%s], %v", c.caller.Name, c.names, describe(got.Values), err)
			}
		})
		if len(rows) != 1 {
			t.Errorf("%q left the audit rows %q", c.names, rows)
		}
	}
}

func TestAValueInPlaceOfASecondNameIsNotRecorded(t *testing.T) {
	hub := openShop(t)
	hub.Store("TOKEN=t")
	rows := rowsOf(t, hub, func() {
		for _, caller := range []admin.Caller{ht.Root, developer} {
			if _, err := hub.GetMany(caller, []string{"shop/prod/A", "hunter2"}); err == nil || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%s got %v", caller.Name, err)
			}
		}
	})
	if rows != nil {
		t.Errorf("the audit rows are %q", rows)
	}
	ht.Must(t, ht.ErrOf(hub.GetMany(ht.Root, []string{"shop/prod/A", "TOKEN"})))
}

func TestAReadSeesOneRevision(t *testing.T) {
	hub := openShop(t)
	first := hub.Store("pair/USER=0", "pair/PASSWORD=0").Revision
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		for i := 1; i <= 30; i++ {
			hub.Store(fmt.Sprint("pair/USER=", i), fmt.Sprint("pair/PASSWORD=", i))
		}
	})
	for range 30 {
		got, err := hub.GetMany(ht.Root, []string{"pair/USER", "pair/PASSWORD"})
		if want := fmt.Sprintf("pair/PASSWORD=%d pair/USER=%[1]d", got.Revision-first); err != nil || describe(got.Values) != want {
			t.Errorf("at revision %d: got [%s], %v", got.Revision, describe(got.Values), err)
		}
	}
}
