package paging

import (
	"fmt"
	"slices"
	"testing"

	"postern/internal/api"
	"postern/internal/names"
	"postern/internal/wire"
)

func TestAPageHasTheMostUrgentFirstAndNeverRunsOffTheEnd(t *testing.T) {
	nodes := []api.Node{{Name: "db1", State: api.Online}, {Name: "web1", State: api.Online}, {Name: "web2", State: api.Offline}}
	for want, q := range map[string]api.Query{
		"web2 db1 of 3": {Limit: 2}, "web1 of 3": {Limit: 2, Offset: 8}, "web2 web1 of 2": {Limit: 5, Text: "WEB"},
		"web2 of 1": {Limit: 5, State: api.Problems}, "of 0": {},
	} {
		page, got := Nodes(slices.Clone(nodes), q, func(string) ([]api.Use, bool) { return nil, false }), ""
		for _, node := range page.Items {
			got += node.Name + " "
		}
		if got = fmt.Sprint(got, "of ", page.Matching); got != want {
			t.Errorf("%+v gives %s", q, got)
		}
	}
}

func TestNodeFilter(t *testing.T) {
	node := func(name, role string, selector names.Selector) api.Node {
		target := api.Target{Name: "env", State: wire.Current, Selectors: []names.Selector{selector}}
		return api.Node{Name: name, State: api.Online, Labels: map[string]string{"role": role}, Targets: []api.Target{target}}
	}
	who := func(word string) ([]api.Use, bool) {
		return []api.Use{{Node: "all"}, {Node: "one"}}[:map[string]int{"app/Q": 2}[word]], word == "app/Q"
	}
	for _, c := range []struct{ text, state, want string }{
		{"app/Q", "", "[all one]"},
		{"app/QU", "", "[copy all]"},
		{"app/", "", "[copy all one]"},
		{"role=web", "", "[all]"},
		{"role=", "", "[copy all one]"},
		{"role=db app/Q", "", "[one]"},
		{"", api.Problems, "[copy]"},
		{"", "cloned", "[copy]"},
		{"", "online", "[all one]"},
	} {
		nodes := []api.Node{node("all", "web", "app/*"), node("one", "db", "app/Q"), node("copy", "webhook", "app/QUEUE")}
		nodes[2].Cloned = true
		var got []string
		for _, n := range Nodes(nodes, api.Query{Limit: 9, Text: c.text, State: c.state}, who).Items {
			got = append(got, n.Name)
		}
		if fmt.Sprint(got) != c.want {
			t.Errorf("%q in state %q finds %s, not %s", c.text, c.state, got, c.want)
		}
	}
}
