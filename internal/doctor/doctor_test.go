package doctor

import (
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestBlockers(t *testing.T) {
	match := func(field, right string) string {
		return `{"match":{"op":"==","left":{"payload":{"protocol":"tcp","field":"` + field + `"}},"right":` + right + `}},`
	}
	const accept = `{"accept":null}`
	for steps, blocked := range map[string]bool{
		match("dport", "22") + accept:                                                                 true,
		match("dport", "7641") + accept:                                                               false,
		match("dport", "7641") + `{"drop":null}`:                                                      true,
		match("dport", `{"set":[22,{"range":[7000,8000]}]}`) + accept:                                 false,
		match("dport", `"@open"`) + accept:                                                            false,
		match("saddr", `"192.0.2.8"`) + match("dport", "7641") + accept:                               true,
		match("saddr", `{"prefix":{"addr":"192.0.2.0","len":24}}`) + accept:                           false,
		match("saddr", `"192.0.2.7"`) + match("dport", "22") + accept:                                 true,
		`{"match":{"op":"in","left":{"ct":{"key":"state"}},"right":["established"]}},{"accept":null}`: true,
	} {
		rs, err := parseRuleset([]byte(`{"nftables":[
			{"chain":{"family":"ip6","table":"other","name":"in","hook":"input","policy":"drop"}},
			{"chain":{"family":"inet","table":"t","name":"in","hook":"input","policy":"drop"}},
			{"rule":{"family":"inet","table":"t","chain":"in","expr":[` + steps + `]}}]}`))
		if got := rs.blockers(netip.MustParseAddr("192.0.2.7"), 7641); err != nil || len(got) > 0 != blocked {
			t.Errorf("%s: got %v, %v", steps, got, err)
		}
	}
}

func TestThePrintedFixMendsLoosePermissions(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "it's $a state")
	if output, err := exec.Command("sh", "-c", `mkdir -m 700 "$0"; touch "$0/key"; chmod 640 "$0/key"`, dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	var r Report
	if r.State(dir, os.Geteuid()); r[0].Verdict != Problem {
		t.Fatalf("got %+v", r)
	}
	if err := exec.Command("sh", "-c", r[0].Fix).Run(); err != nil {
		t.Fatal(err)
	}
	r.State(dir, os.Geteuid())
	r.State(dir, os.Geteuid()+1)
	if r[1].Verdict != OK || r[2].Verdict != Problem {
		t.Errorf("got %+v", r)
	}
}
