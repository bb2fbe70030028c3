package exposure

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"postern/internal/api"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
)

// Ledger answers who knows what. The zero Ledger is ready, and is safe for concurrent use. It only holds caches.
type Ledger struct {
	// Public, if set, gives the secrets whose values are no secret. Knowing one exposes nothing.
	Public func() map[string]bool

	mu sync.Mutex
	// fingerprints saves decrypting a version again.
	fingerprints map[[16]byte]vault.Fingerprint
	reminder     reminder
}

// reminder is which of some departed nodes know how many secrets, while the vault and the records stay as they are.
type reminder struct {
	revision, records uint64
	asked, knowing    set
	secrets           int
	public            map[string]bool
}

func (l *Ledger) public() map[string]bool {
	if l.Public == nil {
		return nil
	}
	return l.Public()
}

// withSpread needs l.mu.
func (l *Ledger) withSpread(tx store.Tx, keys *vault.Keys, holders set, mayCompare func(string) bool, use func(*spread)) error {
	fingerprints, err := keys.Fingerprinter(tx)
	if err != nil {
		return err
	}
	defer fingerprints.Clear()
	s := &spread{
		tx: tx, fingerprints: fingerprints, before: l.fingerprints, now: map[[16]byte]vault.Fingerprint{}, mayCompare: mayCompare,
		values: map[vault.ValueRef]value{}, knownTo: map[value]set{}, public: l.public(),
	}
	if err := s.find(holders); err != nil {
		return err
	}
	use(s)
	// A narrow question must not empty the cache, and versions that are gone must not stay in it for ever.
	if 2*len(s.now) < len(l.fingerprints) {
		maps.Copy(l.fingerprints, s.now)
	} else {
		l.fingerprints = s.now
	}
	return nil
}

func setOfHolders(tx store.Tx, holders []Holder) set {
	numbers := make([]uint64, len(holders))
	for i, holder := range holders {
		numbers[i] = numberOf(tx, holder) // no parcel has 0
	}
	return setOf(numbers...)
}

// KnownTo keeps those of the secrets whose values any of the holders knows. Equal values under
// different names count only if mayCompare allows both, or if one was copied from the other.
func (l *Ledger) KnownTo(
	tx store.Tx, keys *vault.Keys, holders []Holder, mayCompare func(name string) bool, secrets []api.Listed,
) ([]api.Listed, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.withSpread(tx, keys, setOfHolders(tx, holders), mayCompare, func(s *spread) {
		secrets = slices.DeleteFunc(secrets, func(l api.Listed) bool { return s.holdersOf(l.Version) == nil })
	})
	return secrets, err
}

// shownNodes is how many nodes a reminder names.
const shownNodes = 5

// Remind counts the present values that departed nodes know. With no keys it only names the nodes that may know some.
func (l *Ledger) Remind(tx store.Tx, keys *vault.Keys, nodes *registry.Registry) (exposed api.Exposed, err error) {
	departed := Undismissed(tx, nodes)
	if departed == nil {
		return exposed, nil
	}
	holders := make([]Holder, len(departed))
	for i, d := range departed {
		holders[i] = Node(d.ID)
	}
	r, err := l.count(tx, keys, setOfHolders(tx, holders))
	if exposed.Uncounted = errors.Is(err, vault.ErrLocked); exposed.Uncounted {
		r.knowing, err = r.asked, nil
	}
	for _, d := range departed {
		if !r.knowing.has(numberOf(tx, Node(d.ID))) {
			continue
		}
		if exposed.Machines++; exposed.Machines > shownNodes {
			continue
		}
		// By its name, the list would also have what a later machine of that name is sent.
		if len(Machines(tx, nodes, d.Name)) > 1 {
			d.Name = string(d.ID)
		}
		exposed.Nodes = append(exposed.Nodes, d.Name)
	}
	exposed.Secrets = r.secrets
	return exposed, err
}

func (l *Ledger) count(tx store.Tx, keys *vault.Keys, asked set) (reminder, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := reminder{revision: vault.Revision(tx), records: tx.In(store.Exposures).Sequence(), asked: asked, public: l.public()}
	last := l.reminder
	if last.revision == r.revision && last.records == r.records && slices.Equal(last.asked, asked) && maps.Equal(last.public, r.public) {
		return last, nil
	}
	if keys == nil {
		return r, vault.ErrLocked
	}
	heads, err := vault.List(tx, "")
	if err != nil {
		return r, err
	}
	err = l.withSpread(tx, keys, asked, func(string) bool { return true }, func(s *spread) {
		var knowing []set
		for _, head := range heads {
			if holders := s.holdersOf(head); holders != nil {
				knowing = append(knowing, holders)
			}
		}
		r.secrets, r.knowing = len(knowing), unionOf(knowing)
	})
	if err == nil {
		l.reminder = r
	}
	return r, err
}
