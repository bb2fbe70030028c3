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
