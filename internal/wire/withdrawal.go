package wire

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"postern/internal/names"
)

// Moment is a point in a vault's history. A restore begins a later epoch, in
// which revisions repeat.
type Moment struct {
	Epoch    uint64 `json:"epoch"`
	Revision uint64 `json:"revision"`
}

// Compare orders moments, the earliest first.
func (m Moment) Compare(other Moment) int {
	return cmp.Or(cmp.Compare(m.Epoch, other.Epoch), cmp.Compare(m.Revision, other.Revision))
}

// Moment is when the stamp's values were sent.
func (s Stamp) Moment() Moment { return Moment{s.Epoch, s.Revision} }

// Keeps lists the selectors whose values a node has anywhere: in a file, in its cache or in a copy. For each, it
// has the moment at which the oldest value was sent.
type Keeps map[names.Selector]Moment

// Add records values that were sent at the given moment. At MaxKeeps it adds no more selectors.
func (k Keeps) Add(selectors []names.Selector, sent Moment) {
	for _, selector := range selectors {
		oldest, known := k[selector]
		if known && sent.Compare(oldest) < 0 || !known && len(k) < MaxKeeps {
			k[selector] = sent
		}
	}
}

// Withdrawal is values that a node must forget.
type Withdrawal struct {
	Selector names.Selector `json:"selector"`
	// Through is the moment of a purge: the node keeps values that were sent later. It is zero if the selector is
	// no longer granted: the node then forgets all its values.
	Through Moment `json:"through,omitzero"`
}

// Reaches reports whether w applies to values that were sent at the given moment.
func (w Withdrawal) Reaches(sent Moment) bool {
	return w.Through == Moment{} || sent.Compare(w.Through) <= 0
}

// DigestWithdrawals is what a node reports after it has carried out the list. The hub then stops sending it.
func DigestWithdrawals(list []Withdrawal) Digest {
	hash := sha256.New()
	for _, w := range list {
		hash.Write(Frame([]byte(w.Selector), Integer(w.Through.Epoch), Integer(w.Through.Revision)))
	}
	return Digest(hash.Sum(nil))
}

// Leftover is files that a node wrote, and that no target updates any more.
type Leftover struct {
	// Target is the one that wrote them.
	Target string `json:"target"`
	// Path is the file, or the folder of several. It is only for people to read.
	Path      string           `json:"path"`
	Files     int              `json:"files"`
	Selectors []names.Selector `json:"selectors"`
	Sent      Moment           `json:"sent"`
	Reason    string           `json:"reason"`
}

func checkKept(keeps Keeps, leftovers []Leftover) error {
	if len(keeps) > MaxKeeps || len(leftovers) > MaxLeftovers {
		return errors.New("it lists more of what the node keeps than the limits allow")
	}
	var problem error
	for selector := range keeps {
		problem = cmp.Or(problem, selector.Check())
	}
	selectors := 0
	for i := range leftovers {
		l := &leftovers[i]
		l.Path, l.Reason = Printable(l.Path), Printable(l.Reason)
		problem = cmp.Or(problem, names.CheckShort(l.Target))
		for _, selector := range l.Selectors {
			problem = cmp.Or(problem, selector.Check())
		}
		selectors += len(l.Selectors)
	}
	if selectors > MaxLeftoverSelectors {
		return fmt.Errorf("its leftover files list more than %d selectors", MaxLeftoverSelectors)
	}
	return problem
}

// Equal reports whether all fields are equal.
func (l Leftover) Equal(other Leftover) bool {
	return l.Target == other.Target && l.Path == other.Path && l.Files == other.Files &&
		l.Sent == other.Sent && l.Reason == other.Reason && slices.Equal(l.Selectors, other.Selectors)
}

// Where returns the path, and the number of files if there are several.
func (l Leftover) Where() string {
	if l.Files > 1 {
		return fmt.Sprintf("%s (%d files)", l.Path, l.Files)
	}
	return l.Path
}
