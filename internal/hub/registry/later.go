package registry

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"postern/internal/durable"
	"postern/internal/hub/store"
	"postern/internal/names"
	"postern/internal/wire"
)

// A restored or recovered database lacks the last changes of the hub that it replaces. That hub's nodes.json has them.

const (
	// historyRow, in the meta table, has a random name for the registry's run of generations. A restore begins another.
	historyRow = "registry-history"
	// forkRow has the position at which the last restore left the history before.
	forkRow = "registry-fork"
	// withdrawalRow has the generation in which a node last lost a right.
	withdrawalRow = "registry-withdrawal"
	// laterPrefix begins the name of a nodes.json that a restore has set aside.
	laterPrefix = "nodes.later."
)

// position is a generation in one history.
type position struct {
	History    string `json:"history"`
	Generation uint64 `json:"generation"`
}

func historyOf(tx store.Tx) string { return string(tx.In(store.Meta).Get([]byte(historyRow))) }

// nameHistory gives the history a name if it has none, and returns it.
func nameHistory(tx store.Tx) (string, error) {
	if history := historyOf(tx); history != "" {
		return history, nil
	}
	history := rand.Text()
	return history, tx.In(store.Meta).Put([]byte(historyRow), []byte(history))
}

// Fork begins a new history in a database that may lack later changes.
func Fork(tx store.Tx) error {
	err := tx.PutJSON(store.Meta, forkRow, position{historyOf(tx), tx.In(store.Nodes).Sequence()})
	_, nextErr := tx.In(store.Nodes).NextSequence()                       // so that nodes.json is written again
	_, dropErr := DropLapsedWhere(tx, func(*Lapsed) bool { return true }) // they may have been revoked since
	return errors.Join(err, nextErr, dropErr, tx.In(store.Meta).Put([]byte(historyRow), []byte(rand.Text())))
}

// LastWithdrawal is the generation in which a node was last revoked, or lost a grant or a label.
func LastWithdrawal(tx store.Tx) uint64 {
	return wire.Number(tx.In(store.Meta).Get([]byte(withdrawalRow)))
}

// losesRights compares a new record with the present one. Ephemeral nodes go all the time, and do not count.
func (r *Registry) losesRights(next *Node) bool {
	present := r.Node(next.ID)
	if !present.Active() || present.Ephemeral > 0 {
		return false
	}
	isUngranted := func(prefix string) bool { return next.Grants.Lack(names.Selector(prefix)) }
	isUnlabelled := func(label string) bool { return !next.Matches([]string{label}) }
	return !next.Active() || slices.ContainsFunc(present.Grants, isUngranted) || slices.ContainsFunc(present.LabelList(), isUnlabelled)
}

// SetAside keeps the nodes.json of a database that is being replaced, for [Registry.TakeSetAside].
func SetAside(dir *durable.Dir) error {
	if _, err := dir.Stat(File); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return dir.Rename(File, laterPrefix+rand.Text()+".json")
}

// Later is another hub's nodes.json, and how it stands to this registry.
type Later struct {
	Nodes []*Node
	// IsAhead says that it has had more changes than the database had when it was restored.
	IsAhead bool
	// Continues says that it went on from that very database. So a node that was there, and that it lacks, was removed.
	Continues bool
}

// ReadLater parses a nodes.json. what names it in an error.
func (r *Registry) ReadLater(what string, data []byte) (Later, error) {
	var stored file
	if err := durable.DecodeJSON(what, data, FileVersion, &stored); err != nil {
		return Later{}, err
	}
	var keys struct {
		Nodes json.RawMessage `json:"nodes"`
	}
	if json.Unmarshal(data, &keys) != nil || keys.Nodes == nil {
		return Later{}, errors.New(what + " has no list of nodes")
	}
	var fork position
	err := r.db.View(func(tx store.Tx) error {
		_, err := tx.GetJSON(store.Meta, forkRow, &fork)
		return err
	})
	later := Later{IsAhead: stored.Generation > fork.Generation}
	later.Continues = later.IsAhead && fork.History != "" && stored.History == fork.History
	for _, node := range stored.Nodes {
		if node != nil {
			later.Nodes = append(later.Nodes, node)
		}
	}
	return later, err
}

// TakeSetAside gives use each file that a restore has set aside, and then deletes it. It returns why any was of no use.
func (r *Registry) TakeSetAside(use func(Later) error) (damaged []string, _ error) {
	files, err := r.dir.Names()
	if err != nil {
		return nil, err
	}
	for _, name := range files {
		if !strings.HasPrefix(name, laterPrefix) {
			continue
		}
		data, err := r.dir.ReadFile(name)
		if err != nil {
			return nil, err
		}
		later, err := r.ReadLater("the nodes.json that the restore found", data)
		if err != nil {
			damaged = append(damaged, err.Error())
		} else if err := use(later); err != nil {
			return nil, err
		}
		r.Flush() // nodes.json must tell the next restore what this file told
		if err := r.dir.Remove(name); err != nil {
			return nil, err
		}
	}
	return damaged, r.dir.Sync()
}
