package audit

import (
	"fmt"
	"log/slog"
	"time"

	"postern/internal/hub/store"
	"postern/internal/wire"
)

// Hub is the actor of what the hub does unasked.
const Hub = "hub"

// NodeActor is the actor of what a node brings about.
func NodeActor(name string) string { return "node:" + name }

// Now is the time as records and listings carry it.
func Now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

// Act is something about to be done: the row that it will leave.
type Act struct {
	Row
	// Also, if set, is written with the row.
	Also func(store.Tx) error
}

// NewAct returns an act that concerns no secret yet.
func NewAct(actor, action string) Act { return Act{Row: Row{Actor: actor, Action: action}} }

// Entailing returns another act of the same actor, on the same hub.
func (a Act) Entailing(action string) Act {
	return Act{Row: Row{Actor: a.Actor, Hub: a.Hub, Action: action}}
}

// Name adds a secret that the act concerns.
func (a *Act) Name(secret string) { a.Secrets = append(a.Secrets, Secret{Name: secret}) }

// Record writes the row, in the transaction that does the act.
func (a Act) Record(tx store.Tx) error {
	if a.Also != nil {
		if err := a.Also(tx); err != nil {
			return err
		}
	}
	return Append(tx, a.Row)
}

// RecordRefusal audits why the act failed, if it did.
func (a Act) RecordRefusal(db *store.DB, log *slog.Logger, why error) {
	if why == nil {
		return
	}
	if most := 64; len(a.Secrets) > most {
		a.Secrets, a.Detail = a.Secrets[:most], fmt.Sprintf("and %d more", len(a.Secrets)-most)
	}
	a.Refused = wire.Printable(why.Error())
	if err := db.Update(a.Record); err != nil {
		log.Error("cannot audit a refusal", "action", a.Action, "error", err)
	}
}
