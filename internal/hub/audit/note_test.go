package audit

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"postern/internal/durable"
	"postern/internal/hub/store"
)

// storedJournal is format 1, as a crash leaves it. Every later version must open it.
const storedJournal = `{"version":1,"first":0}
{"time":"2027-01-02T03:04:05.678Z","actor":"root","action":"get","secrets":[{"name":"app/KEY","version":2}]}
`

func TestStoredJournalEntersTheChainWithItsOwnTime(t *testing.T) {
	must := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	dir, err := durable.OpenState(durable.OS{}, t.TempDir()+"/state")
	must(err)
	defer dir.Close()
	slot, err := dir.CreateSlot("hub.journal", []byte(storedJournal))
	must(err, slot.Close())
	db, err := store.Open(dir)
	must(err)
	defer db.Close()
	must(db.OpenJournal(Enter), Note(db, Row{Actor: "root", Action: "get"}))

	var entries []Entry
	var head Head
	must(db.ViewNotes(func(tx store.Tx) (err error) {
		if head, err = Verify(tx, head.Hash); err == nil {
			entries, err = Read(tx, 1, 1, Filter{})
		}
		return err
	}))
	want := Row{Time: time.Date(2027, 1, 2, 3, 4, 5, 678e6, time.UTC), Actor: "root", Action: "get", Secrets: []Secret{{"app/KEY", 2}}}
	if diff := cmp.Diff(want, entries[0].Row); diff != "" || head.Rows != 2 {
		t.Errorf("%d rows; the first differs: %s", head.Rows, diff)
	}
}
