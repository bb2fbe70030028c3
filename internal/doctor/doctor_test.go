package doctor

import (
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func match(field, right string) string {
	return `{"match":{"op":"==","left":{"payload":{"protocol":"tcp","field":"` + field + `"}},"right":` + right + `}},`
}

const accept = `{"accept":null}`

// blocks reports whether a chain that drops by default, and has one rule, keeps source from port 7641.
func blocks(t *testing.T, steps, source string) bool {
	t.Helper()
	rs, err := parseRuleset([]byte(`{"nftables":[
		{"chain":{"family":"ip6","table":"other","name":"in","hook":"input","policy":"drop"}},
		{"chain":{"family":"inet","table":"t","name":"in","hook":"input","policy":"drop"}},
		{"rule":{"family":"inet","table":"t","chain":"in","expr":[` + steps + `]}}]}`))
	if err != nil {
		t.Fatal(err)
	}
	return len(rs.blockers(netip.MustParsePrefix(source), 7641)) > 0
}

func TestAPortThatIsOpenToSomeNeedNotBeOpenToAll(t *testing.T) {
	some := match("saddr", `"192.0.2.8"`)
	if blocks(t, some+match("dport", "7641")+accept, "0.0.0.0/0") {
		t.Error("a rule for the port was not enough")
	}
	if !blocks(t, some+accept, "0.0.0.0/0") {
		t.Error("a rule that does not name the port was enough")
	}
}

func TestBlockers(t *testing.T) {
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
		if got := blocks(t, steps, "192.0.2.7/32"); got != blocked {
			t.Errorf("%s: got %v", steps, got)
		}
	}
}

func TestThePrintedFixMendsTheOwnerThroughALink(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a file away")
	}
	link := filepath.Join(t.TempDir(), "state")
	if err := exec.Command("sh", "-ec", `mkdir -m 700 "$0.real"; ln -s "$0.real" "$0"; install -m 600 /dev/null "$0/key"`, link).Run(); err != nil {
		t.Fatal(err)
	}
	var r Report
	r.State(link, 4242)
	err := exec.Command("sh", "-c", r[0].Fix).Run()
	if r.State(link, 4242); err != nil || r[0].Verdict != Problem || r[1].Verdict != OK {
		t.Errorf("got %v, %+v", err, r)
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
