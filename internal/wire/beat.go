package wire

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"postern/internal/fastjson"
	"postern/internal/names"
)

// Beat is a node's full report. The hub decides what to send from the latest one.
type Beat struct {
	// Run is random for each start of the node. A reply repeats it.
	Run  string `json:"run"`
	Host Host   `json:"host"`
	// Name is the name that the node believes it has. If the node was renamed, the hub tells it.
	Name string `json:"name,omitempty"`
	// Endpoint is where the node listens, or empty if it dials.
	Endpoint string         `json:"endpoint,omitempty"`
	Targets  []TargetReport `json:"targets,omitempty"`
	Results  []Result       `json:"results,omitempty"`
	Sources  []Source       `json:"sources,omitempty"`
	Upload   *Upload        `json:"upload,omitempty"`
	Keeps    Keeps          `json:"keeps,omitempty"`
	// Forgot is the digest of the last withdrawals that the node carried out.
	Forgot    Digest     `json:"forgot,omitzero"`
	Leftovers []Leftover `json:"leftovers,omitempty"`
	// ConfigFault is the error in the node's config. The node then runs on its last good config.
	ConfigFault string `json:"config_fault,omitempty"`
	// Hub is the keys that the node pins. NextKeys is the node's own new keys, during a key rotation.
	Hub      HubKeys  `json:"hub"`
	NextKeys NodeKeys `json:"next_keys,omitzero"`
	// Hubs is the list of hubs that the node knows. It is absent only if the node does not support several hubs.
	Hubs *Hubs `json:"hubs,omitempty"`
	// Admits is the networks from which a listening node accepts polls, if there are several hubs.
	Admits []netip.Prefix `json:"admits,omitempty"`
	// Approvers are the fingerprints of SSH keys. If there are any, the node accepts approvals only from them.
	Approvers []string `json:"approvers,omitempty"`
	// Spent is the latest expiry of any attempt that the node has accepted.
	Spent Millis `json:"spent,omitempty"`
	// CheckLevel says which features of checks the node supports.
	CheckLevel CheckLevel `json:"check_level,omitempty"`
	// RotationLevel says which features of rotation it supports. MayRotate says that its config allows a rotation.
	RotationLevel RotationLevel `json:"rotation_level,omitempty"`
	MayRotate     bool          `json:"may_rotate,omitempty"`
	// Hold asks for a long poll: the hub may delay its reply until it has something to send.
	Hold bool `json:"hold,omitempty"`
	// Busy says that the node's state is about to change, so a polling hub should ask again.
	Busy bool `json:"busy,omitempty"`
	// Partial says that the last reply had More set.
	Partial bool `json:"partial,omitempty"`
	// Retried is the id of the last Retry that the node accepted.
	Retried string `json:"retried,omitempty"`
}

// Host is what a node says of its machine.
type Host struct {
	Name     string `json:"name"`
	Platform string `json:"platform"`
	Version  string `json:"version"`
}

// TargetReport is one target: what it wants, and how the last offer ended.
type TargetReport struct {
	Name      string           `json:"name"`
	Selectors []names.Selector `json:"selectors"`
	Offered   Stamp            `json:"offered,omitzero"`
	// Written is the stamp of the values that the target has.
	Written         Stamp `json:"written,omitzero"`
	RequireApproval bool  `json:"require_approval,omitempty"`
	// Observe says that the target writes nothing, so it proves nothing in a rollout.
	Observe bool `json:"observe,omitempty"`
	// Format tells the hub whether a later selector overrides an earlier one, and what the file cannot hold.
	Format string `json:"format,omitempty"`
	// Folder says that the target has written a file for each secret. It takes a
	// push with no values, on which it removes them all.
	Folder bool `json:"folder,omitempty"`
	// UnitFailed says that a unit has failed on the files that are written, though State may be about newer values.
	UnitFailed bool `json:"unit_failed,omitempty"`
	// Drifted says that something else has changed the files, while State is about a push that is held or denied.
	Drifted bool `json:"drifted,omitempty"`
	// Paused says that the target takes no change until the node's config is fixed.
	Paused bool `json:"paused,omitempty"`
	// Compared answers the note whose stamp is Offered, if that note had digests.
	Compared Comparison `json:"compared,omitzero"`
	// Hooks describes what a change reloads. A dry run shows it.
	Hooks  string      `json:"hooks,omitempty"`
	State  TargetState `json:"state"`
	Reason string      `json:"reason,omitempty"`
}

// Equal reports whether two reports say the same.
func (t TargetReport) Equal(other TargetReport) bool {
	return t.Name == other.Name && t.Offered == other.Offered && t.State == other.State &&
		t.Written == other.Written && t.RequireApproval == other.RequireApproval &&
		t.Hooks == other.Hooks && t.Observe == other.Observe && t.Format == other.Format &&
		t.Folder == other.Folder && t.UnitFailed == other.UnitFailed && t.Compared == other.Compared &&
		t.Drifted == other.Drifted && t.Paused == other.Paused && t.Reason == other.Reason &&
		slices.Equal(t.Selectors, other.Selectors)
}

// Stamp identifies a set of secret versions, and reveals nothing about their values. Two offers are the same if
// their hashes are equal.
type Stamp struct {
	Hash     Digest `json:"hash"`
	Epoch    uint64 `json:"epoch"`
	Revision uint64 `json:"revision"`
	// Approval tells two approvals of the same values apart.
	Approval uint64 `json:"approval,omitempty"`
}

// TargetState is how a target's last offer ended.
type TargetState string

// The states that a node reports.
const (
	Waiting     TargetState = "waiting"      // it has no values yet
	Applying    TargetState = "applying"     // it is being written, validated or reloaded
	Current     TargetState = "current"      // the file holds the values
	Failed      TargetState = "failed"       // it keeps its last good file, or a unit that reads it has failed
	Blocked     TargetState = "blocked"      // the hub cannot supply it
	Drifted     TargetState = "drifted"      // something else changed the file
	Held        TargetState = "held"         // its new values await approval
	Denied      TargetState = "denied"       // its new values were refused approval
	WouldChange TargetState = "would-change" // it only observes, and the file differs
)

var targetStates = []TargetState{Waiting, Applying, Current, Failed, Blocked, Drifted, Held, Denied, WouldChange}

// ParseBeat decodes a beat, checks its limits and makes its text printable.
func ParseBeat(body []byte) (*Beat, error) {
	if countCommas(body) > maxBeatCommas {
		return nil, errors.New("malformed beat: it has more parts than the limits allow")
	}
	var b Beat
	if err := fastjson.Unmarshal(body, &b); err != nil {
		return nil, fmt.Errorf("malformed beat: %s", Printable(err.Error()))
	}
	if err := b.check(); err != nil {
		return nil, fmt.Errorf("malformed beat: %w", err)
	}
	texts := []*string{&b.Run, &b.Name, &b.Retried, &b.Host.Name, &b.Host.Platform, &b.Host.Version}
	for _, text := range texts {
		*text = Printable(*text)
	}
	b.ConfigFault = printableReason(b.ConfigFault)
	for i := range b.Approvers {
		b.Approvers[i] = Printable(b.Approvers[i])
	}
	for i := range b.Targets {
		t := &b.Targets[i]
		t.Reason, t.Hooks, t.Format = printableReason(t.Reason), Printable(t.Hooks), Printable(t.Format)
	}
	return &b, nil
}

// maxBeatCommas limits memory before decoding, where two bytes of a JSON list can become a whole struct. The
// largest valid beat has fewer commas.
const maxBeatCommas = 11*MaxResults + MaxSelectors + 32*MaxTargets + 2*MaxKeeps + 8*MaxLeftovers + MaxLeftoverSelectors +
	MaxHubs + MaxAdmitted

// countCommas counts the commas in a JSON text that are outside its strings.
func countCommas(text []byte) (count int) {
	for i, quoted := 0, false; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == ',' && !quoted:
			count++
		}
	}
	return count
}

func (b *Beat) check() error {
	if b.Endpoint != "" {
		if _, err := ParseURL(b.Endpoint); err != nil {
			return err
		}
	}
	if err := checkHubs(b.Hubs, b.Admits); err != nil {
		return err
	}
	if len(b.Approvers) > MaxApprovers {
		return errors.New("too many approvers")
	}
	for _, t := range b.Targets {
		if !slices.Contains(targetStates, t.State) {
			return errors.New("a target has an unknown state")
		}
		if !t.Compared.Fits() {
			return errors.New("a target's comparison is malformed")
		}
	}
	return errors.Join(CheckTargets(b.Targets), checkResults(b.Results),
		checkSources(b.Sources, b.Upload), checkKept(b.Keeps, b.Leftovers))
}

// CheckTargets checks the names, the selectors and the limits of one node's targets.
func CheckTargets(targets []TargetReport) error {
	if len(targets) > MaxTargets {
		return fmt.Errorf("%d targets, and a node can have at most %d", len(targets), MaxTargets)
	}
	seen := make(map[string]bool, len(targets))
	selectors := 0
	for _, t := range targets {
		if err := names.CheckShort(t.Name); err != nil {
			return fmt.Errorf("target name %w", err)
		}
		if seen[t.Name] {
			return fmt.Errorf("two targets are named %q", t.Name)
		}
		seen[t.Name] = true
		selectors += len(t.Selectors)
		if selectors > MaxSelectors {
			return fmt.Errorf("a node's targets can list at most %d selectors together", MaxSelectors)
		}
		for _, s := range t.Selectors {
			if err := s.Check(); err != nil {
				return fmt.Errorf("target %q: %w", t.Name, err)
			}
		}
	}
	return nil
}
