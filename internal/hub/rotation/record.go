package rotation

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"postern/internal/api"
	"postern/internal/hub/access"
	"postern/internal/hub/audit"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

// record is all that is stored of one rotation, under the name of its secret. One in memory is never changed.
type record struct {
	// Scheduled is when the config first gave it a schedule, and Last when the last turn that went well began.
	Scheduled time.Time `json:"scheduled,omitzero"`
	Last      time.Time `json:"last,omitzero"`
	// Skipped is when a turn was last taken back. The schedule does not try that again before its next time.
	Skipped time.Time `json:"skipped,omitzero"`
	// Epoch is the last in which every target was known to have the vault's password.
	Epoch uint64 `json:"epoch,omitempty"`
	// Vouched is the last in which an operator has stored or verified the password after a restore.
	Vouched uint64 `json:"vouched,omitempty"`
	// Turns counts those that have begun or failed to. Reached is the last that `--wait` takes for done.
	Turns   uint64       `json:"turns,omitempty"`
	Reached uint64       `json:"reached,omitempty"`
	Asked   *request     `json:"asked,omitempty"`
	Turn    *turn        `json:"turn,omitempty"`
	Failure *failure     `json:"failure,omitempty"`
	Pause   pause        `json:"pause,omitzero"`
	CutOff  api.Laggards `json:"cut_off,omitzero"`
	// Quiet is until when a step of a turn that was dropped may be running.
	Quiet time.Time `json:"quiet,omitzero"`
}

// request is what begins a turn.
type request struct {
	By    string    `json:"by"`
	At    time.Time `json:"at"`
	Now   bool      `json:"now,omitempty"`
	Epoch uint64    `json:"epoch"`
}

// turn is one change of the password.
type turn struct {
	request
	ID   string           `json:"id"`
	Step api.RotationStep `json:"step"`
	// Began is the plan that it began with. Plan is the config's, or that one if the config has Removed it.
	Began   json.RawMessage `json:"plan"`
	Plan    *plan           `json:"-"`
	Removed bool            `json:"-"`
	// Sealed is the old login and the new one, encrypted.
	Sealed []byte `json:"sealed"`
	// Nodes each have a server of their own, on which the candidate may be.
	Nodes []wire.NodeID `json:"nodes,omitempty"`
	// Revision is the change that has delivered the candidate. TakenBack says that the old login is in force again.
	Revision  uint64 `json:"revision,omitempty"`
	TakenBack bool   `json:"taken_back,omitempty"`
	// Moved is when the login in force last changed, and Stepped when the present step began.
	Moved   time.Time `json:"moved,omitzero"`
	Stepped time.Time `json:"stepped"`
	// Retry becomes the record's Pause once the candidate is discarded.
	Retry pause `json:"retry,omitzero"`
}

type failure struct {
	Turn uint64    `json:"turn"`
	At   time.Time `json:"at"`
	cause
}

// cause is why a turn has failed. Detail may name any secret or check, and is for administrators.
type cause struct {
	What   string `json:"what"`
	Detail string `json:"detail,omitempty"`
}

func (c cause) toldTo(sees access.Scope) string {
	if c.Detail == "" || !sees.All {
		return c.What
	}
	return c.What + ": " + c.Detail
}

// pause keeps a step that fails from being tried too often. It ends early when its basis changes.
type pause struct {
	Why   string      `json:"why"`
	Count int         `json:"count"`
	Until time.Time   `json:"until"`
	Basis wire.Digest `json:"basis"`
}

func (t *turn) changesServer() bool {
	return t.Step == api.StepAdd || t.Step == api.StepRetire || t.Step == api.StepDiscard
}

// isDelivering is true while both logins work, and either may be put in force.
func (t *turn) isDelivering() bool { return t.Step == api.StepDeliver || t.Step == api.StepKeepOld }

func (t *turn) isUndelivered() bool { return t.Step == api.StepAdd || t.Step == api.StepProve }

// isHurried is for a leak: `--now` has asked for this turn, or for the next.
func (r *record) isHurried() bool {
	return r.Turn != nil && r.Turn.Now || r.Asked != nil && r.Asked.Now
}

func (w *worker) getRecord(tx store.Tx) (*record, error) {
	r := new(record)
	if _, err := tx.GetJSON(store.Rotations, w.secret, r); err != nil {
		return nil, err
	}
	p, _, _ := w.state()
	return r, r.follow(p)
}

// follow gives the turn its Plan. configured is nil if the config has none.
func (r *record) follow(configured *plan) error {
	t := r.Turn
	if t == nil {
		return nil
	}
	if err := json.Unmarshal(t.Began, &t.Plan); err != nil || t.Plan == nil || t.Plan.Rule == nil || t.Plan.KeepOld == nil {
		return store.Damaged(store.Rotations, errors.New("a turn has no plan"))
	}
	if t.Removed = !t.Plan.sameLogin(configured); !t.Removed {
		t.Plan = configured
	}
	return nil
}

func (r *record) put(tx store.Tx, secret string) error {
	row, err := json.Marshal(r)
	table := tx.In(store.Rotations)
	if err != nil || bytes.Equal(row, table.Get([]byte(secret))) {
		return err
	}
	return table.Put([]byte(secret), row)
}

func (p *plan) auditRow(actor, detail string) audit.Row {
	row := audit.Row{Actor: actor, Action: "rotation", Target: p.Name, Detail: wire.Printable(detail)}
	for _, name := range p.changes() {
		row.Secrets = append(row.Secrets, audit.Secret{Name: name})
	}
	return row
}

// goTo stores and audits the turn's next step. Idle ends it.
func (r *record) goTo(tx store.Tx, step api.RotationStep) error {
	t, detail := r.Turn, "next step: "+string(step)
	t.Step, t.Stepped = step, audit.Now()
	if step == api.StepIdle {
		r.Turn, detail = nil, "ended"
	}
	return audit.Append(tx, t.Plan.auditRow(audit.Hub, fmt.Sprintf("turn %d: %s", r.Turns, detail)))
}

// fail notes why the latest turn has gone wrong.
func (r *record) fail(tx store.Tx, p *plan, why cause) error {
	r.Failure = &failure{r.Turns, audit.Now(), why}
	row := p.auditRow(audit.Hub, fmt.Sprint("turn ", r.Turns))
	row.Refused = wire.Printable(why.What)
	return audit.Append(tx, row)
}

// drop forgets the turn with its passwords, and leaves the server as it is.
func (r *record) drop(tx store.Tx, actor, what string) error {
	t := r.Turn
	if t.changesServer() {
		r.Quiet = audit.Now().Add(t.Plan.longestStep())
	}
	why := fmt.Sprintf("%s in the step %s, so the server may accept a second password until a later turn or you remove it", what, t.Step)
	r.Skipped, r.Pause = audit.Now(), pause{}
	err := errors.Join(r.fail(tx, t.Plan, cause{What: why}), audit.Append(tx, t.Plan.auditRow(actor, fmt.Sprintf("turn %d: dropped", r.Turns))))
	r.Turn = nil
	return err
}

// dropRequest forgets the turn that was asked for. Unless another is under way, that counts as its failure.
func (r *record) dropRequest(why string) {
	if r.Asked = nil; r.Turn == nil {
		r.Turns++
		r.Failure = &failure{r.Turns, audit.Now(), cause{What: why}}
	}
}
