package approvals

import (
	"crypto/sha256"
	"slices"
	"strings"

	"postern/internal/api"
	"postern/internal/hub/fleet"
	"postern/internal/names"
	"postern/internal/wire"
)

// takeNodesWord redoes the difference from a file of which the hub has no list, and so
// takes every name for new. What the node says changes what is shown: it narrows no
// approver's scope, and hides no denied version.
func (d *Difference) takeNodesWord(h fleet.Holdup) {
	answered := len(h.Compared.Each) == len(d.secrets)
	d.Differing, d.decided, d.unknown = nil, nil, true
	for i := range d.secrets {
		s := &d.secrets[i]
		switch {
		case !s.New:
			continue
		case !answered:
			s.Difference = api.NameUnknown
		case h.Compared.Each[i] == wire.NoValue:
			s.Difference = api.NameAdded
		case h.Compared.Each[i] == wire.SameValue && s.DeniedBy == "":
			*s = api.HeldSecret{Ref: s.Ref}
			d.Unchanged++
			continue
		default:
			s.Difference = api.NameChanged
		}
		d.Differing, d.decided = append(d.Differing, *s), append(d.decided, s.Ref)
	}
	// The target may no longer select these, as after a rename that the backup lacks. It loses them all the same.
	for name := range strings.FieldsSeq(h.Compared.Others) {
		if answered && names.CheckSecret(name) == nil {
			if !h.Should.Selects(name) {
				d.Covered = append(d.Covered, name)
			}
			d.removed = append(d.removed, api.HeldSecret{Ref: api.Ref{Name: name}, Difference: api.NameRemoved})
		}
	}
	d.Differing = slices.Concat(d.Differing, d.removed)
}

// reasonFor warns of values whose only copy may be the file.
func (d *Difference) reasonFor(h fleet.Holdup) string {
	if !h.Unknown || d.removed == nil {
		return h.Reason
	}
	return h.Reason + "; the file would lose the removed values, which the hub may lack"
}

// doubtUnchanged is for a file that was edited since it was written, so that any name in it may change.
// It also makes this another review than one from before the edit.
func (d *Difference) doubtUnchanged() {
	for i := range d.secrets {
		if s := &d.secrets[i]; s.Difference == "" {
			s.Difference = api.NameUnknown
			d.Differing, d.Covered = append(d.Differing, *s), append(d.Covered, s.Name)
		}
	}
	d.Unchanged = 0
	d.marks = sha256.Sum256(wire.Frame(d.marks[:], []byte(wire.Drifted)))
}

// Overwritten lists the names that may change in the files of which the hub has no list.
func Overwritten(reviews []Review) []string {
	unknown := slices.DeleteFunc(slices.Clone(reviews), func(r Review) bool { return !r.unknown })
	return namesIn(unknown, func(d *Difference) (secrets []string) {
		for _, s := range d.Differing {
			if s.Difference != api.NameAdded {
				secrets = append(secrets, s.Name)
			}
		}
		return secrets
	})
}
