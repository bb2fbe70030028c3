//go:build bench

package bench

import (
	"fmt"
	"slices"
	"strings"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

// noTools keeps a doctor from asking this machine's systemd, whose time is not Postern's.
var noTools = []string{"PATH=/nonexistent"}

func (s *scene) timeFleet() {
	s.run("postern status", command{want: fmt.Sprintf("2 of 2 nodes online, %d of %[1]d targets current", 2*(s.folders+1))})
	s.run("postern node ls", command{after: s.lists(2, "online")})
	s.run("postern node show web1", command{after: s.lists(s.folders*s.each, "/KEY_")})
	s.run("postern node grant web1 $PREFIX", command{want: "$PREFIX", before: s.numbered("PREFIX", "more"), after: func(string) {
		s.require(slices.Contains(s.node("web1").Grants, s.words["PREFIX"]), "web1 has the grant")
	}})
	s.run("postern node label web1 $LABEL", command{want: "$LABEL", before: s.numbered("LABEL", "rack=")})
	s.run("postern node endpoint db1 $URL", command{want: "listen"})
	s.run("postern node poll db1", command{want: "db1 answered"})
	s.run("postern node reset-mark web1", command{want: "back in the present"})
	s.run("postern retry web1/own", command{want: "retrying", after: func(string) { s.settle() }, before: func(int) {
		testfleet.WriteFile(s.t, s.web.Path("own"), "edited by hand")
		s.await(s.web, 1, wire.Drifted)
	}})
	s.run("postern reload", command{want: "Reloaded"})
	s.run("postern doctor --config $HUB_CONFIG", command{local: true, env: noTools, want: "ok       nodes"})
}

// numbered is a before that gives a word another meaning in each run.
func (s *scene) numbered(word, stem string) func(int) {
	return func(run int) { s.words[word] = fmt.Sprint(stem, run) }
}

func (s *scene) timeNode() {
	s.run("postern-node status", command{after: s.lists(s.folders+1, " current ")})
	s.run("postern-node wait own", command{})
	s.run("postern-node exec own -- printenv SHARED", command{})
	s.run("postern-node plan", command{want: "No file would change"})
	s.run("postern-node upload cert", command{before: s.renewCert(s.web), after: s.stored("site/web1")})
	s.run("postern-node reload", command{want: "Reloaded"})
	s.run("postern-node prune", command{note: "with no leftover files"})
	s.run("postern-node reset-mark", command{want: "back in the present"})
	s.run("postern-node check-config", command{want: fmt.Sprint(s.folders+2, " targets")})
	s.run("postern-node doctor", command{env: noTools, want: "ok       contact with the hub"})
	s.time("`postern-node run`: until it answers", trial{
		before: func(int) { s.web.Stop() },
		work:   func(int) { s.web.Start() },
		after:  func(int) { s.web.Run("wait", "own").OK() },
	})
	s.settle()
	s.words["NODE_CONFIG"] = s.db.ConfigPath
	s.run("postern-node firewall", command{want: "127.0.0.1"})
}

// timeSafeChange puts every secret in a rollout, whose first wave is held on db1.
func (s *scene) timeSafeChange() {
	s.run("postern node approval db1 on", command{after: func(string) { s.require(s.node("db1").RequireApproval, "db1 needs approval") }})
	s.hub.Reconfigure(s.rules + "[[rollout]]\nprefix = \"app\"\nsoak = \"0s\"")
	previous := s.hub.Run("get", "app/f0/KEY_0").OK()
	s.run("postern import app $ALL", command{note: "all into a rollout", before: s.writeAll, want: "has begun", once: true})
	s.await(s.db, s.folders, wire.Held)
	s.await(s.web, s.folders, api.Staged)
	s.run("postern status", command{note: "in that rollout", want: "The rollout of app"})
	s.run("postern set other/KEY", command{note: "beside that rollout", before: s.numbered("OTHER", "other"), stdin: "$OTHER", want: "changed"})
	s.run("postern rollout status", command{want: "1 of 3"})
	s.run("postern rollout resume app", command{want: "Resumed"})
	s.run("postern approve", command{note: "the list", after: s.lists(s.folders*s.changing(), "/KEY_")})

	// Each decision takes another target.
	decided := 0
	next := func(int) {
		decided++
		s.words["TARGET"] = fmt.Sprint("t", s.folders-decided)
	}
	becomes := func(state wire.TargetState) func(string) {
		return func(string) { s.hub.AwaitTarget("db1", s.words["TARGET"], state) }
	}
	s.timePages(next, becomes(wire.Current))
	s.run("postern approve db1/$TARGET --show-values", command{before: next, want: "$VALUE", after: becomes(wire.Current)})
	approved := decided
	s.run("postern deny db1/$TARGET", command{before: next, after: becomes(wire.Denied)})
	s.run("postern approve --all", command{once: true, after: func(string) { s.await(s.db, s.folders+1-(decided-approved), wire.Current) }})
	s.run("postern rollout abort app", command{once: true, after: func(string) {
		s.require(s.hub.Run("get", "app/f0/KEY_0").OK() == previous, "the previous value is back")
	}})
	s.hub.Run("node", "approval", "db1", "off").OK()
	s.hub.Reconfigure(s.rules)
	s.settle()
}

func (s *scene) timeEnrolment() {
	var spare *testfleet.Node
	invite := func(mode config.Mode, flags ...string) func(int) {
		return func(run int) {
			spare = s.newNode(fmt.Sprint(mode, run), mode)
			s.words["NODE_CONFIG"] = spare.ConfigPath
			s.words["TOKEN"] = s.hub.Run(append([]string{"invite", spare.Name}, flags...)...).OK()
		}
	}
	enrolled := func(string) { s.require(s.node(spare.Name).Name != "", "the hub knows "+spare.Name) }
	s.run("postern invite $NAME --grant app", command{before: s.numbered("NAME", "new"), after: func(token string) {
		_, err := wire.ParseToken(strings.TrimSpace(token))
		testfleet.Must(s.t, err)
	}})
	s.run("postern-node enroll", command{before: invite(config.Dial), stdin: "$TOKEN", after: enrolled})
	s.run("postern node adopt", command{stdin: "$REQUEST", after: enrolled, before: func(run int) {
		invite(config.Listen, "--adopt")(run)
		s.words["REQUEST"] = spare.Pipe(s.words["TOKEN"], "enroll").OK()
	}})
	s.run("postern invite ls", command{want: "new0"})
	s.run("postern invite cancel spare", command{want: "Cancelled", before: func(int) { s.hub.Run("invite", "spare").OK() }})
	spares := 1000
	enrolSpare := func(int) {
		spares++
		invite(config.Dial)(spares)
		spare.Pipe(s.words["TOKEN"], "enroll").OK()
		s.words["NAME"] = spare.Name
	}
	s.run("postern node rename $NAME re$NAME", command{before: enrolSpare, want: "re$NAME"})
	s.run("postern node rm $NAME", command{before: enrolSpare, want: "Removed $NAME"})
	s.run("postern node revoke db1", command{once: true, after: s.lists(s.folders*s.each, "/KEY_")})
	s.run("postern ls --exposed-to db1", command{want: "/KEY_"})
	s.run("postern status", command{note: "with a revoked node", want: "revoked nodes still know"})
	s.run("postern node dismiss db1", command{once: true, want: "Dismissed 1 node"})
}
