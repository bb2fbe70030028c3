package admin

import (
	"context"
	"errors"
	"fmt"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

type emitter func([]byte) error

func (emit emitter) Write(chunk []byte) (int, error) { return len(chunk), emit(chunk) }

// Backup emits one consistent, encrypted backup.
func (ad *Admin) Backup(_ context.Context, caller Caller, _ none, emit func([]byte) error) error {
	return ad.Perform(caller, "backup", nil, func(a audit.Act) error { return ad.Backups.Make(a, emitter(emit)) })
}

var errNothingToConfirm = api.CodeConflict.Errorf("the hub has not been restored or recovered, so there is nothing to confirm")

// Recall has a restored or recovered hub repeat the revocations of the hub before it.
func (ad *Admin) Recall(caller Caller, request api.RecallRequest) (recalled api.Recalled, err error) {
	err = ad.Perform(caller, "confirm", nil, func(a audit.Act) error {
		if !ad.Vault.Unconfirmed() {
			return errNothingToConfirm
		}
		recalled, err = ad.Members.Recall(a, request.NodesFile)
		return err
	})
	return recalled, err
}

// Confirm lets a restored hub send again. The caller has looked at exactly these nodes.
func (ad *Admin) Confirm(caller Caller, seen []wire.NodeID) (none, error) {
	err := ad.Perform(caller, "confirm", nil, func(a audit.Act) error {
		if !ad.Vault.Unconfirmed() {
			return errNothingToConfirm
		}
		if _, err := ad.Members.Recall(a, nil); err != nil {
			return err
		}
		confirmed := map[wire.NodeID]bool{}
		for _, id := range seen {
			confirmed[id] = true
		}
		for _, node := range ad.Registry.Nodes() {
			if node.Active() && !confirmed[node.ID] {
				return api.CodeConflict.Errorf("node %s was not in the list: look at it again", node.Name)
			}
		}
		a.Detail = fmt.Sprint(len(seen), " nodes")
		return ad.DB.Update(func(tx store.Tx) error { return errors.Join(a.Record(tx), ad.Vault.Confirm(tx)) })
	})
	if err == nil {
		ad.Checks.RunAll()
		ad.Fleet.WakeAll()
	}
	return none{}, err
}
