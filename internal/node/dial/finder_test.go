package dial

import (
	"slices"
	"testing"
)

func TestHubsThatServeNothingNeverKeepANodeFromAnother(t *testing.T) {
	var f finder
	expectOrder := func(want ...string) {
		t.Helper()
		if got := f.order([]string{"a", "b", "c"}); !slices.Equal(got[:len(want)], want) {
			t.Errorf("the order is %v, and should start with %v", got, want)
		}
	}
	expectOrder("a", "b", "c")
	f.rank("c", unreachable)
	f.rank("a", useless)
	expectOrder("b", "c", "a")
	f.rank("b", useless)
	expectOrder("c")
	f.rank("c", dropped)
	f.rank("a", active)
	f.rank("b", active)
	expectOrder("b", "a", "c")
}

func TestOnlyAnElectionStartsTheBackOffOver(t *testing.T) {
	var f finder
	var got []bool
	for _, term := range []uint64{0, 0, 2, 2, 3, 2, 3} { // a single hub names no term
		got = append(got, f.isNewTerm(term))
	}
	if want := []bool{false, false, true, false, true, false, false}; !slices.Equal(got, want) {
		t.Errorf("new terms: %v, not %v", got, want)
	}
}
