package identity

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"postern/internal/durable"
	"postern/internal/wire"
)

// hubsFile is there only once the node has heard of several hubs.
const (
	hubsFile   = "hubs.json"
	hubsFormat = 1
)

type storedHubs struct {
	Version int `json:"version"`
	wire.Hubs
}

// ReadHubs reads what a node knows of its hubs, whoever owns it and while it runs.
func ReadHubs(stateDir string) wire.Hubs {
	return decodeHubs(os.ReadFile(filepath.Join(stateDir, folder, hubsFile)))
}

// decodeHubs treats a missing or damaged file as empty, since the hub's next reply restores it.
func decodeHubs(data []byte, err error) wire.Hubs {
	var stored storedHubs
	if err != nil || durable.DecodeJSON(hubsFile, data, hubsFormat, &stored) != nil {
		return wire.Hubs{}
	}
	return stored.Hubs
}

func writeHubs(dir *durable.Dir, hubs wire.Hubs) error {
	return dir.WriteJSON(hubsFile, storedHubs{hubsFormat, hubs})
}

// Hubs is the last term and addresses that the node was told of. The caller must not change them.
func (id *Identity) Hubs() wire.Hubs {
	id.mu.Lock()
	defer id.mu.Unlock()
	return id.hubs
}

// ErrDeposed is a correctly signed reply whose term is older than one that the node has seen.
var ErrDeposed = errors.New("the reply is from a hub that another has replaced")

// FollowHubs stores the term and addresses of a verified reply, or returns ErrDeposed. If they
// cannot be written they still apply until a restart, so that a full disk does not prevent a failover.
func (id *Identity) FollowHubs(hubs wire.Hubs) error {
	id.mu.Lock()
	defer id.mu.Unlock()
	if hubs.IsDeposed(id.hubs.Term) {
		return fmt.Errorf("%w: its term is %d, and this node has seen %d",
			ErrDeposed, hubs.Term.Number, id.hubs.Term.Number)
	}
	if hubs.Equal(id.hubs) {
		return nil
	}
	id.hubs = hubs
	return writeHubs(id.dir, hubs)
}

// ForgetTerm makes the node accept the next reply whatever its term. That is needed
// when the operator abandons a recovered hub and goes back to the old hubs.
func (id *Identity) ForgetTerm() error {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.hubs.Term == (wire.Term{}) {
		return nil
	}
	id.hubs.Term = wire.Term{}
	return writeHubs(id.dir, id.hubs)
}

// Addresses lists where to look for a hub: first, unless it is empty, and then the others.
func Addresses(first string, others []string) []string {
	all := slices.DeleteFunc(slices.Clone(others), func(address string) bool { return address == first })
	if first == "" {
		return all
	}
	return slices.Insert(all, 0, first)
}
