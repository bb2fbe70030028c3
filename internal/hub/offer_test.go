package hub

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"postern/internal/hub/vault"
)

// offerOf has one selection for each list of names.
func offerOf(lists ...string) (o offer) {
	for _, list := range lists {
		var versions []vault.Version
		for i, name := range strings.Fields(list) {
			versions = append(versions, vault.Version{Name: name, Revision: uint64(i + 1)})
		}
		o.selections = append(o.selections, newSelection("", versions))
	}
	return o
}

func TestAnOfferListsEachNameOnceAndInOrder(t *testing.T) {
	for want, lists := range map[string][]string{
		"":            {"", ""},
		"a b c d":     {"c d", "", "a b"},
		"a b c":       {"a b", "b c"},
		"a":           {"a", "a"},
		"a/A a/b/C b": {"b", "a/A", "a/b/C", "a/A"},
		"a b c d e":   {"a e", "b", "c d"},
	} {
		o := offerOf(lists...)
		order := slices.Clone(o.selections)
		var got []string
		for _, v := range o.versions() {
			got = append(got, v.Name)
		}
		if strings.Join(got, " ") != want || !slices.Equal(order, o.selections) {
			t.Errorf("%q gives %q", lists, got)
		}
	}
}

// Every page of held pushes asks this of every one of them.
func TestAHeldPushIsSummedUpWithoutCopyingIt(t *testing.T) {
	var folder strings.Builder
	for i := range 4000 {
		fmt.Fprintf(&folder, "app/K%04d ", i)
	}
	o := offerOf(folder.String(), "db/PASSWORD")
	var content heldContent
	if count := testing.AllocsPerRun(3, func() { content = contentOf(o, everything, nil) }); count > 0 || content.change != 4000 || content.hidden {
		t.Errorf("%.0f allocations give %+v", count, content)
	}
	if got := contentOf(o, everything, []string{"password", "k3999", "k4000"}).mentioned; !slices.Equal(got, []string{"password", "k3999"}) {
		t.Errorf("the push mentions %q", got)
	}
}
