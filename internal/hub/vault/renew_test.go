package vault

import (
	"fmt"
	"strings"
	"testing"

	"postern/internal/hub/store"
)

func TestANewMasterKeyTakesEveryVersionInParts(t *testing.T) {
	v, _ := newVault(t)
	var versions []Version
	value := func(i int) string { return strings.Repeat(fmt.Sprintf("%04d", i), 1<<18) }
	inTransaction(t, v, func(_ store.Tx, _ *Keys, e *Edit) {
		for i := range 2*partBytes>>20 + 3 {
			versions = append(versions, add(t, e, fmt.Sprint("app/KEY", i), value(i)))
		}
	})
	var inFirstPart int
	must(t, v.Renew(&Rekey{Phrase: valueOf(passphrase)}, func(r *Renewal) error {
		return v.db.Rewrite(func(tx store.Tx) error {
			err := r.Store(tx)
			for _, version := range versions {
				if _, err := r.New.Read(tx, version); err == nil {
					inFirstPart++
				}
			}
			return err
		})
	}))
	if inFirstPart == 0 || inFirstPart > partBytes>>20 {
		t.Errorf("the first part holds %d MiB", inFirstPart)
	}
	inTransaction(t, v, func(tx store.Tx, keys *Keys, _ *Edit) {
		for i, version := range versions {
			if got, err := keys.Read(tx, version); string(got.Expose()) != value(i) {
				t.Errorf("%s is %.8q: %v", version.Name, got.Expose(), err)
			}
		}
	})
}
