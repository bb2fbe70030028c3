//go:build bench

package bench

import (
	"fmt"
	"time"

	"postern/internal/api"
	"postern/internal/test/testfleet"
)

// timeFirstRun fills the scene.
func (s *scene) timeFirstRun() {
	s.hub.Start()
	s.daemons = append(s.daemons, s.hub.Process)
	s.run("postern init", command{stdin: testfleet.Passphrase, want: "recovery key", once: true})
	s.lengthenLog()
	s.run("postern import app $ALL", command{note: "all new", before: s.writeAll, after: s.lists(s.folders*s.each, "created"), once: true})
	for name, value := range map[string]string{"app/web1": s.newValue(), "app/db1": s.newValue(), "app/SHARED": "first", "api/TOKEN": "token"} {
		setter(s.t, s.hub, name)(value)
	}
	for _, node := range []*testfleet.Node{s.web, s.db} {
		testfleet.WriteFile(s.t, node.Path("cert"), s.newValue())
		node.Enroll()
		node.Start()
		s.daemons = append(s.daemons, node.Process)
	}
	s.settle()
}

// timeLineage leaves no secret of its own behind.
func (s *scene) timeLineage() {
	drop := func(folder string) func(string) { return func(string) { s.hub.Run("rm", "-r", folder).OK() } }
	s.run("postern link other/LINK other/KEY", command{want: "link to", after: drop("other/LINK")})
	copyFolder := func(int) { s.hub.Run("cp", "app/f0", "copy").OK() }
	s.run("postern cp app/f0 copy", command{note: "a 25th of all", want: "copy/KEY_0", after: drop("copy")})
	s.run("postern diff app/f0 copy", command{note: "a 25th of all", before: copyFolder, want: "the same", after: drop("copy")})
	s.run("postern rm -r copy", command{note: "a 25th of all", before: copyFolder, want: "removed"})
	// A move also brings each name's history, and the rows above have given copy a long one.
	s.run("postern mv $FOLDER moved", command{note: "a 25th of all", want: "moved/KEY_0", after: drop("moved"), before: func(run int) {
		s.numbered("FOLDER", "copy")(run)
		s.hub.Run("cp", "app/f0", s.words["FOLDER"]).OK()
	}})
}

func (s *scene) timeSecrets() {
	secrets, fresh := s.folders*s.each, func(int) { s.newValue() }
	s.run("postern set other/KEY", command{note: "on no node", before: fresh, stdin: "$VALUE", after: s.stored("other/KEY")})
	s.run("postern set app/web1 --dry-run", command{before: fresh, stdin: "$VALUE", want: "web1/own"})
	s.run("postern set app/db1 --wait", command{note: "listening", before: fresh, stdin: "$VALUE", after: s.delivered(s.db, "own")})
	s.run("postern set app/web1 --wait", command{note: "dialling", before: fresh, stdin: "$VALUE", after: s.delivered(s.web, "own")})
	s.run("postern get app/web1", command{want: "$VALUE"})
	s.run("postern get app/f0/KYE_0", command{note: "misspelt", exit: 1, want: "did you mean"})
	s.run("postern history app/web1", command{want: fmt.Sprint(s.bytes)})
	s.run("postern who app/web1", command{want: "web1/own"})
	s.run("postern rollback app/web1 --wait", command{after: s.delivered(s.web, "own"), before: func(int) {
		s.hub.Set("app/web1", s.newValue()).OK()
		s.hub.Set("app/web1", "a mistake", "--wait").OK()
	}})
	s.run("postern edit other/KEY", command{env: []string{"VISUAL=cp " + s.words["FILE"]}, after: s.stored("other/KEY"), before: func(int) {
		testfleet.WriteFile(s.t, s.words["FILE"], s.newValue())
	}})
	s.run("postern ls other", command{note: "one name", after: s.lists(1, "other/")})
	s.run("postern ls", command{after: s.lists(secrets, "/KEY_")})
	s.run("postern ls --older-than 1ms", command{after: s.lists(secrets, "/KEY_")})
	s.run("postern ls --unused --expiring 30d", command{after: s.lists(0, "/KEY_")})
	s.run("postern ls --removed --older-than 180d", command{after: s.lists(0, "/KEY_")})
	s.run("postern __complete get a", command{note: "Tab", want: "app/"})
	s.run("postern export other", command{note: "one name", want: `"KEY"`})
	s.run("postern export app", command{after: s.lists(secrets, `KEY_`)})
	s.run("postern export --merge app/f0 api", command{after: s.lists(s.each, `KEY_`)})
	s.run("postern get api/TOKEN app/web1", command{want: "token\n"})
	s.run("postern run api -- printenv TOKEN", command{note: "one name", want: "token\n"})
	if s.bytes < 128<<10 { // or no variable holds it
		s.run("postern run app/f0 -- env", command{note: "one of the folders", after: s.lists(s.each, "KEY_")})
	}

	put := func(int) { s.hub.Set("other/OLD", s.newValue()).OK() }
	s.run("postern rm other/OLD", command{before: put, after: func(string) { s.hub.Run("get", "other/OLD").Exits(1, "") }})
	s.run("postern rm other/OLD --purge", command{before: put, after: func(string) { s.lists(2, "\n")(s.hub.Run("history", "other/OLD").OK()) }})

	s.timeLineage()

	for _, node := range []*testfleet.Node{s.web, s.db} {
		s.run("postern pull "+node.Name+"/cert", command{note: string(node.Mode) + " mode", before: s.renewCert(node), after: s.stored("site/" + node.Name)})
	}
	s.run("postern import app $ALL --wait", command{note: "all changed", before: s.writeAll, after: s.delivered(s.db, fmt.Sprint("t", s.folders-1))})
	s.run("postern import app $ALL", command{note: "none changed", after: s.lists(secrets, "unchanged")})

	files := []string{s.web.Path("own")}
	s.timeDelivery("From a change to one file", "app/web1", files)
	for i := range s.folders {
		files = append(files, s.web.Path(fmt.Sprint("t", i)))
	}
	s.timeDelivery("From a change to all of a node's files", "app/SHARED", files)
	figure(s.name+": node, straight after changes to all its files", "%s", resident(s.t, s.web.PID()))
}

// timeDelivery leaves out the command, and the node's answer.
func (s *scene) timeDelivery(row, name string, files []string) {
	var took samples
	s.time(row, trial{
		before: func(int) { s.settle(); time.Sleep(changeGap / 2) },
		work:   func(int) { took = append(took, deliveries(s.t, 1, 0, files, setter(s.t, s.hub, name))...) },
	})
	s.column.put(row, cell{took, s.column.cells[row].cpu}) // without the time to set watches
	s.settle()
}

func (s *scene) renewCert(node *testfleet.Node) func(int) {
	return func(int) { testfleet.WriteFile(s.t, node.Path("cert"), s.newValue()) }
}

func (s *scene) timeChecks() {
	var logins int64
	count := func(int) { logins = s.logins.Load() }
	loggedIn := func(string) { s.require(s.logins.Load() > logins, "the service saw a login") }
	s.run("postern checks run api", command{before: count, want: "up", after: loggedIn})
	s.run("postern set api/TOKEN --verify", command{stdin: "$VALUE", want: "check api", after: s.stored("api/TOKEN"), before: func(run int) {
		s.words["VALUE"] = fmt.Sprint("token", run)
	}})
	s.run("postern checks", command{want: "api"})
	s.run("postern checks show api", command{want: "api/TOKEN"})
	muted := func() bool { return !s.hub.Status().Checks[0].MutedUntil.IsZero() }
	s.run("postern checks mute api", command{after: func(string) { s.require(muted(), "the check is muted") }})
	s.run("postern checks unmute api", command{after: func(string) { s.require(!muted(), "the check is unmuted") }})
}

// timeOffline is the commands that need no more of a hub than its socket.
func (s *scene) timeOffline() {
	s.run("postern check-config --config $HUB_CONFIG", command{want: "is valid"})
	s.run("postern proxy", command{local: true, want: "unlocked", stdin: "POST /v1/" + string(api.State) + " HTTP/1.0\r\nContent-Length: 2\r\n\r\n{}"})
	for _, program := range []string{"postern", "postern-node"} {
		s.run(program+" version", command{want: program + " version"})
		s.run(program+" help", command{want: "Usage:"})
		for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
			s.run(program+" completion "+shell, command{want: "__complete"})
		}
	}
}
