package sim

import (
	"os"
	"testing"
	"time"

	"postern/internal/api"
)

const follows = "[[upload]]\nfrom = ['role=web']\nprefixes = ['app']\nfollow = true\n"

// addSource adds a node whose file, cert, already has a value.
func (w *World) addSource(name, value string) *Node {
	n := w.NewNode(name, Source("cert", NameOf(value)))
	n.Write("cert", value)
	n.Enrol()
	w.Finish()
	return n
}

func TestAFollowedFileNeitherSendsAHaltedChangeNorGoesBackWithIt(t *testing.T) {
	Run(t, follows+staged("app"), func(w *World) {
		w.Force("app/PW@1")
		source := w.addSource("acme", "app/CERT@1")
		nodes := w.AddNodes(3, Target("env", "app/*"))
		w.Set("app/PW@2-bad")
		reloads := w.reloads("app/PW@2-bad")
		source.Write("cert", "app/CERT@3")
		w.Finish()
		expect(w, "reloads with the bad value", reloads(), 0)
		w.Abort("app")
		w.Finish()
		w.expectFiles("env", "app/CERT@3 app/PW@1", nodes...)
	})
}

func TestAFollowedFileWaitsForARolloutThatHasItsName(t *testing.T) {
	Run(t, follows+staged("app"), func(w *World) {
		w.Force("app/PW@1")
		source := w.addSource("acme", "app/CERT@1")
		nodes := w.AddNodes(3, Target("env", "app/*"))
		halted := w.Set("app/PW@2-bad", "app/CERT@2")
		source.Write("cert", "app/CERT@3")
		w.Finish()
		expect(w, "an upload is refused", source.Upload("cert") != nil, true)
		expect(w, "state", w.Rollout(halted).State, api.RolloutHalted)
		w.expectFiles("env", "app/CERT@1 app/PW@1", nodes...)
		w.Abort("app")
		w.Finish()
		w.expectFiles("env", "app/CERT@3 app/PW@1", nodes...)
	})
}

func TestANewSourcesStaleFileDoesNotReplaceAFreshOne(t *testing.T) {
	Run(t, follows, func(w *World) {
		w.addSource("first", "app/CERT@fresh")
		second := w.addSource("second", "app/CERT@stale")
		expect(w, "get", w.Get("app/CERT"), "app/CERT@fresh")
		second.Write("cert", "app/CERT@renewed")
		w.Finish()
		expect(w, "get", w.Get("app/CERT"), "app/CERT@renewed")
	})
}

func TestARenamedSourceIsPulled(t *testing.T) {
	Run(t, follows, func(w *World) {
		n := w.addSource("acme", "app/CERT@1")
		n.Stop()
		n.Configure(Source("cert", "app/CHAIN"))
		n.Start()
		w.Finish()
		expect(w, "get", w.Get("app/CHAIN"), "app/CERT@1")
	})
}

func TestTheLatestChangeOfAFollowedFileWinsInAnyOrderOfArrival(t *testing.T) {
	Run(t, follows, func(w *World) {
		a, b := w.addSource("a", "app/CERT@1"), w.addSource("b", "app/CERT@1")
		write := func(n *Node, value string) {
			n.Write("cert", value)
			w.Pass(time.Minute)
		}
		start := func(nodes ...*Node) {
			for _, n := range nodes {
				n.Start()
				w.Finish()
			}
		}
		a.Stop()
		write(a, "app/CERT@2")
		write(b, "app/CERT@3")
		start(a)
		expect(w, "after an older file", w.Get("app/CERT"), "app/CERT@3")

		a.Stop()
		b.Stop()
		write(a, "app/CERT@4")
		write(b, "app/CERT@5")
		start(a, b)
		expect(w, "after two late files", w.Get("app/CERT"), "app/CERT@5")

		b.Stop()
		write(b, "app/CERT@6")
		w.Set("app/CERT@7")
		start(b)
		expect(w, "after a value by hand", w.Get("app/CERT"), "app/CERT@7")
		w.Must(b.Upload("cert"))
		expect(w, "after an upload by hand", w.Get("app/CERT"), "app/CERT@6")

		w.Pass(time.Minute)
		a.Write("cert", "app/CERT@8")
		w.Must(os.Chtimes(a.Path("cert"), time.Time{}, time.Now().Add(-time.Hour)))
		w.Finish()
		expect(w, "after a copy that has kept an old time", w.Get("app/CERT"), "app/CERT@8")

		a.Stop()
		write(a, "app/CERT@9")
		w.Remove("app/CERT")
		start(a)
		w.expectCode(Err(w.Hub.Get(Root, api.Ref{Name: "app/CERT"})), api.CodeNotFound)
	})
}
