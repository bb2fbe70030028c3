package approvals

import (
	"cmp"
	"crypto/sha256"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/access"
	"postern/internal/hub/fleet"
	"postern/internal/hub/lists"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// Review is a held push, and how it differs from what its target has. Pushes
// with the same difference share their slices, so nobody may change those.
type Review struct {
	api.Held
	*Difference
}

// Difference is that between two lists.
type Difference struct {
	// Differing is the names that would be added, changed, put back or removed, and Unchanged counts the others.
	Differing []api.HeldSecret
	Unchanged int
	// Covered is the names that an approver's scope must have.
	Covered []string

	versions         []api.Version
	secrets, removed []api.HeldSecret
	change           uint64
	// decided is the stored versions behind Differing, which a denial marks.
	decided []api.Ref
	marks   wire.Digest
	// unknown says that the hub has no list of the file.
	unknown bool
}

// List returns the reviews whose differences lie wholly in the scope, in no order.
func (as *Approvals) List(sees access.Scope) ([]Review, error) {
	reviews, err := as.review(as.fleet.Holdups(as.fleet.Active()))
	type cut struct {
		visible bool
		secrets []api.HeldSecret
	}
	cuts := map[*Difference]cut{}
	var visible []Review
	for _, r := range reviews {
		c, known := cuts[r.Difference]
		if !known {
			c = cut{sees.HasAll(r.Covered), r.Secrets}
			if c.visible && !sees.All {
				c.secrets = slices.DeleteFunc(slices.Clone(r.Secrets), func(s api.HeldSecret) bool { return !sees.Has(s.Name) })
			}
			cuts[r.Difference] = c
		}
		if c.visible {
			r.Secrets = c.secrets
			visible = append(visible, r)
		}
	}
	return visible, err
}

var errChanged = api.CodeConflict.Errorf("what is held has changed meanwhile: look at it again")

// Find returns exactly the reviews that someone saw.
func (as *Approvals) Find(refs []api.HeldRef) ([]Review, error) {
	if len(refs) == 0 {
		return nil, api.CodeNotFound.Errorf("nothing is held")
	}
	var ids []wire.NodeID
	asked := map[[2]string]bool{}
	for _, ref := range refs {
		ids, asked[[2]string{string(ref.NodeID), ref.Target}] = append(ids, ref.NodeID), true
	}
	slices.Sort(ids)
	notAsked := func(h fleet.Holdup) bool { return !asked[[2]string{string(h.Node), h.Target}] }
	all, err := as.review(slices.DeleteFunc(as.fleet.Holdups(slices.Compact(ids)), notAsked))
	if err != nil {
		return nil, err
	}
	byRef := make(map[api.HeldRef]Review, len(all))
	for _, r := range all {
		byRef[r.HeldRef] = r
	}
	found := make([]Review, len(refs))
	for i, ref := range refs {
		if found[i] = byRef[ref]; found[i].Difference == nil {
			return nil, errChanged
		}
	}
	return found, nil
}

// Covered lists the names that an approver of all the reviews needs in its scope.
func Covered(reviews []Review) []string {
	return namesIn(reviews, func(d *Difference) []string { return d.Covered })
}

// Carried lists the names whose values the reviews' pushes carry.
func Carried(reviews []Review) []string {
	return namesIn(reviews, func(d *Difference) (secrets []string) {
		for _, v := range d.versions {
			secrets = append(secrets, v.Name)
		}
		return secrets
	})
}

func namesIn(reviews []Review, of func(*Difference) []string) (secrets []string) {
	seen := map[*Difference]bool{}
	for _, r := range reviews {
		if !seen[r.Difference] {
			seen[r.Difference], secrets = true, append(secrets, of(r.Difference)...)
		}
	}
	slices.Sort(secrets)
	return slices.Compact(secrets)
}

func (as *Approvals) review(holdups []fleet.Holdup) (reviews []Review, err error) {
	type pair struct {
		holds, should            wire.Digest
		merges, unknown, drifted bool
		compared                 wire.Comparison
	}
	differences := map[pair]*Difference{} // most nodes have the same
	err = as.db.View(func(tx store.Tx) error {
		for _, h := range holdups {
			key := pair{h.Holds.Stamp(), h.Should.Hash, h.Merges, h.Unknown, h.Drifted, h.Compared}
			if differences[key] == nil {
				differences[key] = compare(tx, h)
			}
			d := differences[key]
			seen := sha256.Sum256(wire.Frame(key.holds[:], []byte(h.Ruling), d.marks[:]))
			reviews = append(reviews, Review{api.Held{
				Change: d.change, Node: h.NodeName, HeldRef: api.HeldRef{NodeID: h.Node, Target: h.Target, Stamp: key.should, Review: seen},
				State: h.State, Reason: d.reasonFor(h), Secrets: d.secrets, Removed: d.removed, Approvers: h.Approvers,
			}, d})
		}
		return nil
	})
	return reviews, err
}

func compare(tx store.Tx, h fleet.Holdup) *Difference {
	d := &Difference{versions: h.Should.Versions()}
	inFile := h.Should.InFile(h.Merges)
	differences := lists.Compare(h.Holds.InFile(h.Merges), inFile)
	changed := map[string]api.HeldSecret{}
	for _, difference := range differences {
		s := d.add(tx, difference)
		if changed[s.Name] = s; s.Difference == api.NameRemoved {
			d.removed = append(d.removed, s)
		}
	}
	// An overridden value stays out of the file, and still goes to the node.
	for _, difference := range lists.Compare(h.Holds.Versions(), d.versions) {
		if _, known := changed[difference.Name()]; !known && difference.Gets.Number != 0 {
			d.Covered = append(d.Covered, difference.Name())
		}
	}
	d.secrets = make([]api.HeldSecret, len(d.versions))
	for i, v := range d.versions {
		s := api.HeldSecret{Ref: api.Ref{Name: v.Name, Version: v.Number}}
		switch {
		case len(inFile) == 0 || inFile[0].Name != v.Name:
			s.Difference = api.NameOverridden
		case changed[v.Name].New:
			s, inFile = changed[v.Name], inFile[1:]
		default:
			d.Unchanged, inFile = d.Unchanged+1, inFile[1:]
		}
		d.secrets[i] = s
	}
	if d.change == 0 || d.Covered == nil { // the node itself asks, for values that the hub takes it to have
		for _, v := range d.versions {
			d.change, d.Covered = max(d.change, v.Revision), append(d.Covered, v.Name)
		}
	}
	if h.Unknown { // it may lose any name that it selects
		for _, part := range h.Should.Parts {
			base, _ := part.Selector.Split()
			d.Covered = append(d.Covered, base)
		}
		d.takeNodesWord(h)
	}
	if h.Drifted {
		d.doubtUnchanged()
	}
	return d
}

// add finds out what has made one name differ, and when.
func (d *Difference) add(tx store.Tx, difference lists.Difference) api.HeldSecret {
	name, had, gets := difference.Name(), difference.Had, difference.Gets
	s := api.HeldSecret{Ref: api.Ref{Name: name, Version: gets.Number}, New: true, Difference: api.NameChanged, Revision: gets.Revision}
	decided := s.Ref // of a name that leaves the file, only a removal can be denied
	if gets.Number < had.Number {
		s.Difference, s.Revision = api.NamePutBack, max(s.Revision, vault.FateOf(tx, name, had.Number).TakenBackAt)
	}
	if gets.Number == 0 || had.Number == 0 {
		newest, _ := vault.Newest(tx, name) // it only dates the difference
		switch {
		case gets.Number == 0:
			s.Version, s.New, s.Difference = had.Number, false, api.NameRemoved
			if newest.Removed && newest.State == "" {
				s.Revision, decided.Version = newest.Revision, newest.Number
			}
		case newest.Removed && newest.State != "":
			s.Difference, s.Revision = api.NamePutBack, newest.TakenBackAt
		default:
			s.Difference = api.NameAdded
		}
	}
	if s.DeniedBy = vault.FateOf(tx, name, decided.Version).DeniedBy; s.DeniedBy != "" {
		d.marks = sha256.Sum256(wire.Frame(d.marks[:], []byte(s.String())))
	}
	d.Differing, d.decided = append(d.Differing, s), append(d.decided, decided)
	d.Covered, d.change = append(d.Covered, name), max(d.change, s.Revision)
	return s
}

// Sort orders reviews by change, node and target.
func Sort(reviews []Review) {
	slices.SortFunc(reviews, func(a, b Review) int {
		return cmp.Or(cmp.Compare(a.Change, b.Change), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Target, b.Target))
	})
}
