package store

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func dump(t *testing.T, db *DB) string {
	var text strings.Builder
	var walk func(*Table) error
	walk = func(table *Table) error {
		fmt.Fprintf(&text, "(%d ", table.Sequence())
		defer text.WriteString(")")
		return table.ForEach(func(key, value []byte) error {
			fmt.Fprintf(&text, "%s=%s ", key, value)
			if inner := table.Bucket(key); inner != nil {
				return walk(inner)
			}
			return nil
		})
	}
	must(t, db.View(func(tx Tx) error { return errors.Join(walk(tx.In(Heads)), walk(tx.In(Versions))) }))
	return text.String()
}

// recorder is a Replicator that keeps what was committed.
type recorder struct{ added, committed []Write }

func (r *recorder) Begin(bool) (Proposal, error) { r.added = nil; return r, nil }
func (r *recorder) AwaitScrubbed()               {}
func (r *recorder) Add(writes []Write) error     { r.added = append(r.added, writes...); return nil }
func (r *recorder) Commit(Tx) error              { r.committed = append(r.committed, r.added...); return nil }
func (r *recorder) End(err error) error          { return err }

func TestReplayingTheRecordedCommitsGivesTheSameRows(t *testing.T) {
	original, _ := openDB(t)
	replica, _ := openDB(t)
	recorded := new(recorder)
	original = original.Through(recorded)
	random := rand.New(rand.NewPCG(1, 2))
	refused := errors.New("refused")
	newChange := func() func(Tx) error {
		key, kind, fails := fmt.Append(nil, random.IntN(6)), random.IntN(5), random.IntN(5) == 0
		value := fmt.Append(nil, random.Int())
		return func(tx Tx) (err error) {
			switch inner := tx.In(Versions).Bucket(key); {
			case kind == 0:
				err = errors.Join(tx.In(Heads).Delete(key), tx.DeleteWhere(Versions, string(key), func(string) bool { return true }))
			case kind == 1:
				err = tx.In(Heads).Put(key, value)
			case inner == nil:
				_, err = tx.In(Versions).CreateBucket(key)
			default:
				_, err = inner.NextSequence()
				err = errors.Join(err, inner.Put(key, value))
			}
			if fails {
				return refused
			}
			return err
		}
	}
	for round := range 30 {
		results := batch(t, original, newChange(), newChange(), newChange())
		if round%10 == 0 {
			results = append(results, original.Rewrite(newChange()))
		}
		for _, err := range results {
			if !errors.Is(err, refused) {
				must(t, err)
			}
		}
		must(t, replica.Update(func(tx Tx) error { return tx.Replay(recorded.committed) }))
		recorded.committed = nil
		if got, want := dump(t, replica), dump(t, original); got != want {
			t.Fatalf("after round %d the replica has %s, and not %s", round, got, want)
		}
	}
}

func TestARehearsalRunsItsEffectsAndStoresNothing(t *testing.T) {
	db, _ := openDB(t)
	before, effects := dump(t, db), 0
	change := func(tx Tx) error {
		tx.OnCommit(func() { effects++ })
		return tx.In(Heads).Put([]byte("key"), []byte("value"))
	}
	must(t, errors.Join(db.Rehearsal().Update(change), db.Rehearsal().Rewrite(change), db.Rehearsal().Close()))
	if after := dump(t, db); after != before || effects != 2 {
		t.Fatalf("after %d effects the database has %s", effects, after)
	}
}
