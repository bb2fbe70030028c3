package rollout

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/hub/access"
	"postern/internal/hub/config"
	"postern/internal/hub/staging"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/names"
	"postern/internal/wire"
)

// state is what each step of a rollout stores.
type state struct {
	// Plan is the config from when the rollout began or was resumed.
	Plan config.Rollout `json:"plan"`
	// Serial grows with every step, so that a step that was overtaken is not taken.
	Serial  uint64           `json:"serial"`
	Phase   api.RolloutPhase `json:"phase"`
	Why     trouble          `json:"why,omitzero"`
	Started time.Time        `json:"started"`
	// Revision is the change's, and First that of the earliest change which it has taken over.
	First    uint64 `json:"first_revision"`
	Revision uint64 `json:"revision"`
	// TakenBackAt is the revision that took the change back, or 0 while it is in force.
	TakenBackAt uint64 `json:"taken_back_at,omitempty"`
	// Wave counts from 0. Passed is the nodes of earlier waves, and Trying
	// those of this one, which are yet to be picked if there are none.
	Wave   int           `json:"wave"`
	Passed []wire.NodeID `json:"passed,omitempty"`
	Trying []wire.NodeID `json:"trying,omitempty"`
	// Kept gives the layer of each node that has an earlier change, which this one has taken over.
	Kept map[wire.NodeID]int `json:"kept,omitempty"`
	// Resumed lets the next wave go on without the offline nodes of its label.
	Resumed bool `json:"resumed,omitempty"`
}

// trouble is why a rollout stands still. Detail may name any secret that About matches.
type trouble struct {
	What   string           `json:"what"`
	Detail string           `json:"detail,omitempty"`
	About  []names.Selector `json:"about,omitempty"`
	// blocker is set only for a pause, which is not stored.
	blocker api.Blocker
}

func (t trouble) Error() string { return t.toldTo(access.Everything) }

func (t trouble) toldTo(sees access.Scope) string {
	if t.Detail == "" || slices.ContainsFunc(t.About, sees.Lacks) {
		return wire.Printable(t.What)
	}
	return wire.Printable(t.What + ": " + t.Detail)
}

// content is the change itself. It is stored once, and apart from the state, since it can be large.
type content struct {
	Names map[string]versions `json:"names"`
	// Layers are what nodes keep of the changes that were taken over, in place of Before.
	Layers []map[string]uint64 `json:"layers,omitempty"`

	before, after *staging.Pins
	layers        []*staging.Pins
	// sources gives, for each secret that one of those versions is derived from, the name of such a one.
	sources map[string]string
}

// versions are the numbers of one name's.
type versions struct {
	// Before is 0 if the name was not set.
	Before uint64 `json:"before,omitempty"`
	// First and After are the first and the last that the change has made.
	First   uint64 `json:"first"`
	After   uint64 `json:"after"`
	Removes bool   `json:"removes,omitempty"`
}

// inForce is the name's current version while the change is in force, or 0 for not set.
func (v versions) inForce() uint64 {
	if v.Removes {
		return 0
	}
	return v.After
}

// pin makes what the fleet needs. Only an open rollout's versions are sent, and only those are sure to be stored.
func (c *content) pin(tx store.Tx, open bool) (err error) {
	secrets := slices.Sorted(maps.Keys(c.Names))
	c.sources = map[string]string{}
	side := func(numberOf func(name string, v versions) (number uint64, unset bool)) *staging.Pins {
		pins := make([]api.Version, len(secrets))
		for i, name := range secrets {
			number, unset := numberOf(name, c.Names[name])
			pins[i] = api.Version{Name: name, Number: number, Removed: unset || number == 0}
			if open && !pins[i].Removed && err == nil {
				pins[i], err = vault.Find(tx, name, number)
			}
			for _, source := range pins[i].Origin.OrZero().Sources {
				c.sources[source] = name
			}
		}
		return staging.NewPins(pins)
	}
	c.before = side(func(_ string, v versions) (uint64, bool) { return v.Before, false })
	c.after = side(func(_ string, v versions) (uint64, bool) { return v.After, v.Removes })
	for _, layer := range c.Layers {
		c.layers = append(c.layers, side(func(name string, v versions) (uint64, bool) { return v.in(layer, name), false }))
	}
	return err
}

func (c *content) firstOf(name string) uint64 { return c.Names[name].First }

func (v versions) in(layer map[string]uint64, name string) uint64 {
	if number, found := layer[name]; found {
		return number
	}
	return v.Before
}

// rollout is one staged change. Once it is in a table it is never changed, only replaced.
type rollout struct {
	state
	// content is empty once nothing more can come of the change.
	*content
}

// key sorts rollouts by age. No prefix begins with #, so it is none of format 1's keys.
func (s *state) key() string { return fmt.Sprintf("#%016x/%s", s.Revision, s.Plan.Prefix) }

func (s *state) open() bool      { return s.Phase.Open() }
func (s *state) takenBack() bool { return s.TakenBackAt != 0 }
func (s *state) lastWave() bool  { return s.Wave >= len(s.Plan.Waves)-1 }

// matters reports whether the fleet must know of the rollout.
func (s *state) matters() bool { return s.open() || s.Phase == api.RolloutAborted }

func (s *state) close(phase api.RolloutPhase) {
	s.Phase, s.Why, s.Passed, s.Trying, s.Kept = phase, trouble{}, nil, nil, nil
}

// pass ends a wave that went well.
func (s *state) pass() {
	if s.lastWave() {
		s.close(api.RolloutDone)
		return
	}
	s.Wave, s.Passed, s.Trying = s.Wave+1, slices.Concat(s.Passed, s.Trying), nil
}

func (r *rollout) stage() *staging.Stage {
	s := &staging.Stage{
		Key: r.key(), Revision: r.Revision, Prefix: r.Plan.Prefix, Open: r.open(), Halted: r.Phase == api.RolloutHalted,
		TakenBack: r.takenBack() && r.matters(), TakenBackAt: r.TakenBackAt,
		Before: r.before, After: r.after, First: r.firstOf,
		Released: setOf(slices.Concat(r.Passed, r.Trying)), Kept: map[wire.NodeID]*staging.Pins{},
	}
	for id, layer := range r.Kept {
		s.Kept[id] = r.layers[layer]
	}
	return s
}
