package seal_test

import (
	"testing"

	"postern/internal/seal"
	"postern/internal/secret"
	"postern/internal/wire"
)

func TestAStepOpensOnlyAsItWasSealed(t *testing.T) {
	node, _ := seal.NewIdentity()
	login := func(user string) seal.Credential {
		return seal.Credential{User: secret.New([]byte(user)), Password: secret.New([]byte("for " + user))}
	}
	sealed := func() *wire.Attempt {
		a := &wire.Attempt{
			ID: "1", Rule: "app", Expiry: 7, Probe: wire.Probe{Kind: wire.Redis, Address: "db:6379"},
			Step: &wire.Step{Action: wire.Add, Turn: "t", TimeoutMS: 1000},
		}
		if err := seal.Step(a, node.Recipient(), seal.Logins{Admin: login("admin"), Old: login("a"), New: login("b")}); err != nil {
			t.Fatal(err)
		}
		return a
	}
	l, err := node.OpenStep(sealed())
	if err != nil || !l.Admin.Password.Equal(login("admin").Password) || !l.Old.User.Equal(login("a").User) || !l.New.User.Equal(login("b").User) {
		t.Fatalf("the logins are not those that were sealed: %v", err)
	}
	if _, err := node.OpenAttempt(sealed()); err == nil {
		t.Error("a step opens as a check")
	}
	for field, alter := range map[string]func(*wire.Attempt){
		"rule":       func(a *wire.Attempt) { a.Rule = "other" },
		"expiry":     func(a *wire.Attempt) { a.Expiry++ },
		"address":    func(a *wire.Attempt) { a.Probe.Address = "other:6379" },
		"tls":        func(a *wire.Attempt) { a.Probe.TLS = wire.TLSOff },
		"action":     func(a *wire.Attempt) { a.Step.Action = wire.Retire },
		"turn":       func(a *wire.Attempt) { a.Step.Turn = "u" },
		"timeout":    func(a *wire.Attempt) { a.Step.TimeoutMS++ },
		"start":      func(a *wire.Attempt) { a.Step.StartBy++ },
		"addresses":  func(a *wire.Attempt) { a.Step.Addresses = []string{"other:6379"} },
		"commands":   func(a *wire.Attempt) { a.Step.Commands = "other" },
		"answer key": func(a *wire.Attempt) { a.Step.AnswerKey[0] = 9 },
	} {
		a := sealed()
		alter(a)
		if _, err := node.OpenStep(a); err == nil {
			t.Errorf("it opens with another %s", field)
		}
	}
}
