package exposure_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"postern/internal/api"
	"postern/internal/hub/store"
	ht "postern/internal/test/hubtest"
)

// Each value is words, and a derived one has those of its sources. So a value is exposed just if the node was sent one of its words.
func TestTheListIsExactlyTheValuesWithAWordThatWasSent(t *testing.T) {
	for seed := range uint64(4) {
		h, random := ht.Open(t, "keep_versions = 2"), rand.New(rand.NewPCG(seed, 1))
		h.Store("common/ANCHOR=anchor")
		node, known := h.AddNode(api.InviteRequest{Name: "web"}, "common/*"), map[string]bool{}
		sawBoth := false
		for step := range 150 {
			act := takeStep(t, h, random, step)
			node.Catch()
			values, err := h.Export(ht.Root, "")
			ht.Must(t, err)
			for name, value := range values {
				for word := range strings.FieldsSeq(string(value.Expose())) {
					known[word] = known[word] || strings.HasPrefix(name, "common/")
				}
			}
			var want, got []string
			for name, value := range values {
				if slices.ContainsFunc(strings.Fields(string(value.Expose())), func(word string) bool { return known[word] }) {
					want = append(want, name)
				}
			}
			found, err := h.Search(ht.Root, api.SearchRequest{ExposedTo: []string{"web"}})
			ht.Must(t, err)
			for _, l := range found.Secrets {
				got = append(got, l.Name)
			}
			if slices.Sort(want); !slices.Equal(got, want) {
				t.Fatalf("seed %d, step %d, %s: got %v, want %v", seed, step, act, got, want)
			}
			sawBoth = sawBoth || len(got) < len(values) && !strings.HasPrefix(got[0], "common/")
		}
		if !sawBoth {
			t.Errorf("seed %d never has both an exposed and a safe value outside the node's folder", seed)
		}
	}
}

// takeStep may be refused, and then changes nothing.
func takeStep(t *testing.T, h *ht.Hub, random *rand.Rand, step int) string {
	name := func() string {
		return fmt.Sprint([]string{"common", "a", "b", "c"}[random.IntN(4)], "/K", random.IntN(3))
	}
	a, b, c, ctx := name(), name(), name(), t.Context()
	var err error
	kind := random.IntN(11)
	switch kind {
	case 0:
		_, err = h.Copy(ctx, ht.Root, api.CopyRequest{From: a, To: b, Overwrite: true})
	case 1:
		_, err = h.Move(ctx, ht.Root, api.CopyRequest{From: a, To: b, Overwrite: true, Force: true})
	case 2:
		_, err = h.Derive(ctx, ht.Root, api.DeriveRequest{Name: a, Link: b, Overwrite: true})
	case 3:
		_, err = h.Derive(ctx, ht.Root, api.DeriveRequest{Name: a, Template: ht.Plain(fmt.Sprintf("{{ secret %q }} {{ secret %q }}", b, c))})
	case 4:
		_, err = h.Rollback(ctx, ht.Root, api.RollbackRequest{Ref: api.Ref{Name: a}})
	case 5:
		_, err = h.Remove(ht.Root, api.RemoveRequest{Names: []string{a}, Force: true, Purge: step%2 == 0})
	case 6: // perhaps a value that some name has had
		_, err = h.Set(ctx, ht.Root, api.SetRequest{Values: ht.Values(fmt.Sprint(a, "=w", random.IntN(step+1))), Unlink: true})
	default:
		_, err = h.Set(ctx, ht.Root, api.SetRequest{Values: ht.Values(fmt.Sprint(a, "=w", step)), Unlink: true})
	}
	return fmt.Sprint("command ", kind, " on ", a, " ", b, " ", c, ": ", err)
}

func TestNodesThatShareAListShareItsRecord(t *testing.T) {
	h := ht.Open(t, "")
	var words []string
	for i := range 500 {
		words = append(words, fmt.Sprintf("app/K%d=1", i))
	}
	h.Store(words...)
	rows := func() (count int) {
		ht.Must(t, h.DB.View(func(tx store.Tx) error {
			count = tx.In(store.Exposures).Stats().KeyN
			return nil
		}))
		return count
	}
	before := rows()
	for i := range 10 {
		h.AddNode(api.InviteRequest{Name: fmt.Sprint("web", i)}, "app/*")
		ht.Must(t, ht.ErrOf(h.Export(ht.Root, "app")))
	}
	h.Store("app/K7=2")
	if after := rows(); before > 50 || after > before+2 {
		t.Errorf("500 names take %d rows, and %d with ten nodes and one change", before, after)
	}
}
