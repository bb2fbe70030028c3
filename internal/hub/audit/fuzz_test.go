package audit

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"postern/internal/names"
)

// FuzzDecode holds decode, which cuts a row's text, to what a whole decoding gives.
func FuzzDecode(f *testing.F) {
	f.Add("app/A db/B app/C", `,"secrets":[{"name":"db/B"}]`, "app", "app", true)
	f.Add(strings.Repeat("app/A ", 20), "]}", "", "", true)
	f.Add("", `{"name":"app`, "app", "", false)
	f.Fuzz(func(t *testing.T, secrets, text, prefix, scope string, brief bool) {
		text = strings.ToValidUTF8(text, "")
		row, filter := Row{Actor: text, Target: text, Detail: text}, Filter{Prefix: prefix, Brief: brief}
		for name := range strings.FieldsSeq(secrets) {
			if names.CheckSecret(name) == nil {
				row.Secrets = append(row.Secrets, Secret{name, uint64(len(row.Secrets))})
			}
		}
		stored, err := json.Marshal(row)
		if err != nil {
			t.Fatal(err)
		}
		want := Entry{Row: row}
		if scope != "" {
			filter.Sees = func(name string) bool { return names.Under(name, scope) }
			want.Secrets = slices.DeleteFunc(want.Secrets, func(s Secret) bool { return !filter.Sees(s.Name) })
		}
		wanted := prefix+scope == "" || slices.ContainsFunc(want.Secrets, func(s Secret) bool { return names.Under(s.Name, prefix) })
		if brief && len(want.Secrets) > described {
			want.Secrets, want.More = want.Secrets[:described], len(want.Secrets)-described
		}
		var got Entry
		picked, err := filter.decode(stored, &got)
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || picked != wanted || picked && diff != "" {
			t.Errorf("picked is %t, with %v:\n%s", picked, err, diff)
		}
		_, _ = filter.decode([]byte(text), new(Entry)) // a damaged row must not panic or hang
	})
}
