package sim

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"postern/internal/api"
	"postern/internal/localapi"
)

// derive has name be NAME@of, followed by the values of its sources.
func (w *World) derive(caller localapi.Caller, name string, sources ...string) (api.Edited, error) {
	template := name + "@of"
	for _, source := range sources {
		template += fmt.Sprintf(" {{ secret %q }}", source)
	}
	return w.Hub.Derive(w.T.Context(), caller, api.DeriveRequest{Name: name, Template: Plain(template)})
}

func TestADerivedValueIsStagedAndTakenBackWithItsSource(t *testing.T) {
	Run(t, staged("app"), func(w *World) {
		w.Force("db/PW@1", "db/USER@1")
		w.Edited(w.derive(Root, "app/URL", "db/USER", "db/PW"))
		w.AddNodes(3, Target("env", "app/URL"))
		bad := w.Set("db/PW@2-slow")
		w.expectCode(Err(w.derive(Root, "wiki/PW", "db/PW")), api.CodeConflict)
		w.Finish()
		expect(w, "its rollout", w.Rollout(bad).State, api.RolloutHalted)
		w.expectFiles("env", "app/URL@of db/PW@1 db/USER@1")
		expect(w, "the source", w.Get("db/PW"), "db/PW@1")

		// It would send the bad password out again.
		w.expectCode(w.trySet(Root, api.Care{}, "db/USER@2"), api.CodeConflict)
		w.Set("db/PW@3")
		w.Finish()
		w.expectFiles("env", "app/URL@of db/PW@3 db/USER@1")
	})
}

func TestADerivedValueGivesNoWayRoundAScope(t *testing.T) {
	config := staged("pay") + access("ann", "app", "ls", "get", "set", "rm", "operate") + access("ann", "db", "ls")
	Run(t, config, func(w *World) {
		ann, ctx := User("ann"), w.T.Context()
		w.Force("app/PW@1", "db/PW@1", "pay/KEY@1")
		w.Edited(w.derive(Root, "pay/URL", "app/PW"))
		w.Edited(w.derive(Root, "app/URL", "pay/KEY"))
		w.AddNode("web", Target("env", "pay/URL"))
		for what, err := range map[string]error{
			"derive":                Err(w.derive(ann, "app/MINE", "db/PW")),
			"cp":                    Err(w.Hub.Copy(ctx, ann, api.CopyRequest{From: "db/PW", To: "app/MINE"})),
			"cp of a derived value": Err(w.Hub.Copy(ctx, ann, api.CopyRequest{From: "app/URL", To: "app/MINE"})),
			"diff":                  Err(w.Hub.Diff(ann, api.DiffRequest{A: api.Ref{Name: "app/PW"}, B: api.Ref{Name: "db/PW"}})),
			"mv":                    Err(w.Hub.Move(ctx, ann, api.CopyRequest{From: "app/PW", To: "app/MINE"})),
			"force":                 w.trySet(ann, api.Care{NoRollout: true}, "app/PW@2"),
			"purge":                 Err(w.Hub.Remove(ann, api.RemoveRequest{Names: []string{"app/PW"}, Force: true, Purge: true})),
		} {
			if api.CodeOf(err) != api.CodeForbidden || strings.Contains(err.Error(), "pay/") {
				t.Errorf("%s: got %v", what, err)
			}
		}
		dry, dryErr := w.Hub.Set(ctx, ann, api.SetRequest{Values: Values("app/PW@2"), Care: api.Care{DryRun: true}})
		made, setErr := w.Hub.Set(ctx, ann, api.SetRequest{Values: Values("app/PW@2")})
		who, whoErr := w.Hub.Who(ann, "app/PW")
		listed, listErr := w.Hub.List(ann, "")
		shown, err := json.Marshal([]any{dry, made, who, listed})
		w.Must(dryErr, setErr, whoErr, listErr, err)
		expect(w, "it names another secret: "+string(shown), strings.Contains(string(shown), "pay/"), false)
		expect(w, "hidden", made.Hidden, 1)
		expect(w, "a second try, which takes the first over", w.trySet(ann, api.Care{}, "app/PW@3"), nil)
	})
}

func TestAMoveNamesTheTargetsThatLoseANameAndCanBeUndone(t *testing.T) {
	Run(t, "", func(w *World) {
		w.Set("app/PW@1")
		w.Set("app/PW@2")
		w.AddNode("web", Target("env", "app/*"))
		request := api.CopyRequest{From: "app/PW", To: "db/PW"}
		_, err := w.Hub.Move(w.T.Context(), Root, request)
		expect(w, "the refusal names the target", err != nil && strings.Contains(err.Error(), "web/env"), true)
		request.Force = true
		moved := w.Edited(w.Hub.Move(w.T.Context(), Root, request))
		expect(w, "lost by", only(w, moved.LostBy), "web/env")
		w.Edited(w.Hub.Rollback(w.T.Context(), Root, api.RollbackRequest{Revision: moved.Revision}))
		expect(w, "the old name", w.Get("app/PW"), "app/PW@2")
		w.expectCode(Err(w.Hub.Get(Root, api.Ref{Name: "db/PW"})), api.CodeNotFound)
	})
}

func TestADerivedValueThatWasDeniedIsMarkedWhenItComesBack(t *testing.T) {
	Run(t, "", func(w *World) {
		w.Set("db/PW@1")
		w.Edited(w.derive(Root, "app/URL", "db/PW"))
		w.AddNode("web", Target("env", "app/URL")+guarded)
		w.ApproveAll()
		w.Set("db/PW@2")
		w.Must(Err(w.Hub.Decide(Root, api.Decision{Pushes: []api.HeldRef{only(w, w.Reviews()).HeldRef}, Deny: true})))
		w.Set("db/PW@3")
		expect(w, "another value is marked", only(w, only(w, w.Reviews()).Secrets).DeniedBy != "", false)
		w.Edited(w.Hub.Rollback(w.T.Context(), Root, api.RollbackRequest{Ref: api.Ref{Name: "db/PW"}}))
		expect(w, "the denied value is marked", only(w, only(w, w.Reviews()).Secrets).DeniedBy != "", true)
	})
}

func TestOnlyANewValueSendsAHaltedChangeOutAgain(t *testing.T) {
	Run(t, staged("app"), func(w *World) {
		ctx := w.T.Context()
		w.Force("db/PW@1", "app/USER@1")
		w.Edited(w.derive(Root, "app/URL", "db/PW"))
		w.AddNodes(2, Target("env", "app/*"))
		w.Set("db/PW@2-slow", "app/USER@2")
		w.Finish()
		w.expectCode(Err(w.Hub.Move(ctx, Root, api.CopyRequest{From: "db/PW", To: "db/PASS", Force: true})), api.CodeConflict)
		w.expectCode(Err(w.Hub.Set(ctx, Root, api.SetRequest{Values: Values("app/URL@own"), Unlink: true})), api.CodeConflict)
		w.expectCode(Err(w.Hub.Remove(Root, api.RemoveRequest{Names: []string{"app/URL"}, Force: true})), api.CodeConflict)
		w.Finish()
		w.expectFiles("env", "app/URL@of app/USER@1 db/PW@1")
	})
}

func TestARollbackAfterAMoveFindsNoStrangersValue(t *testing.T) {
	Run(t, "keep_versions = 2", func(w *World) {
		ctx := w.T.Context()
		rollBack := func(name string) error {
			return Err(w.Hub.Rollback(ctx, Root, api.RollbackRequest{Ref: api.Ref{Name: name}}))
		}
		w.Set("app/A@1", "app/B@1")
		w.Set("app/A@2")
		w.Edited(w.derive(Root, "app/URL", "app/A"))
		w.Edited(w.Hub.Move(ctx, Root, api.CopyRequest{From: "app/A", To: "app/B", Overwrite: true}))
		w.Set("app/A@unrelated")
		w.expectCode(rollBack("app/URL"), api.CodeConflict)
		w.Must(rollBack("app/B"))
		expect(w, "what the move has replaced", w.Get("app/B"), "app/B@1")
	})
}

func TestASourceIsNamedWhereItIsAtStake(t *testing.T) {
	Run(t, follows, func(w *World) {
		w.Set("db/PW@1", "app/CERT@1")
		w.Edited(w.derive(Root, "app/URL", "db/PW"))
		w.AddNode("web", Target("env", "app/URL"), Source("cert", "app/CERT"))
		who, err := w.Hub.Who(Root, "db/PW")
		w.Must(err)
		expect(w, "it reaches", only(w, who.ReachedThroughDerived), "web/env")
		w.expectCode(Err(w.Hub.Move(w.T.Context(), Root, api.CopyRequest{From: "app/CERT", To: "app/OTHER"})), api.CodeConflict)
		revoked, err := w.Hub.Revoke(Root, "web")
		w.Must(err)
		expect(w, "to be changed", strings.Join(revoked.Received, " "), "app/URL db/PW")
	})
}

// stopOf returns why the current version of name has not followed its sources.
func (w *World) stopOf(name string) api.Stop {
	who, err := w.Hub.Who(Root, name)
	w.Must(err)
	return who.Origin.OrZero().Stopped
}

func TestADerivedValueFollowsOnlyWhileItsAuthorMayReadItsSources(t *testing.T) {
	own := access("ann", "app", "get", "set")
	Run(t, own+access("ann", "db", "get"), func(w *World) {
		ctx := w.T.Context()
		w.Set("db/PW@1")
		w.Edited(w.derive(User("ann"), "app/URL", "db/PW"))
		w.Edited(w.Hub.Derive(ctx, User("ann"), api.DeriveRequest{Name: "app/LINK", Link: "db/PW"}))
		w.Edited(w.Hub.Move(ctx, Root, api.CopyRequest{From: "app/LINK", To: "app/PW"}))
		w.AddNode("web", Target("env", "app/URL"))
		w.Set("db/PW@2")
		expect(w, "with access", w.Get("app/PW"), "db/PW@2")

		w.ConfigureHub(own)
		w.RestartHub()
		w.Set("db/PW@3")
		w.Edited(w.Hub.Copy(ctx, Root, api.CopyRequest{From: "app/PW", To: "app/COPY"}))
		w.Edited(w.Hub.Move(ctx, Root, api.CopyRequest{From: "db/PW", To: "db/PASS"}))
		w.Finish()
		w.expectFiles("env", "app/URL@of db/PW@2")
		for _, name := range []string{"app/PW", "app/COPY"} {
			expect(w, name, w.Get(name), "db/PW@2")
			expect(w, "why", w.stopOf(name), api.AccessEnded)
		}
		expect(w, "status", strings.Join(w.Status().Overdue.Stopped, " "), "app/COPY app/PW app/URL")
		known, err := w.Hub.Search(Root, api.SearchRequest{ReadBy: []string{"ann"}, Prefix: "db"})
		w.Must(err)
		expect(w, "sources that she knows", len(known.Secrets), 0)

		w.Edited(w.derive(Root, "app/URL", "db/PASS"))
		w.Finish()
		w.expectFiles("env", "app/URL@of db/PW@3")
		expect(w, "status", strings.Join(w.Status().Overdue.Stopped, " "), "app/COPY app/PW")
	})
}

func TestATemplateRefusesOnlyAChangeThatItsAuthorCouldHaveMade(t *testing.T) {
	Run(t, access("ann", "app", "get", "set")+access("ann", "db", "get"), func(w *World) {
		w.Set("db/PW@1", "app/USER@1")
		template := `{{ if and (ne (secret "db/PW") "db/PW@2") (ne (secret "app/USER") "app/USER@2") }}{{ secret "db/PW" }}{{ end }}`
		w.Edited(w.Hub.Derive(w.T.Context(), User("ann"), api.DeriveRequest{Name: "app/URL", Template: Plain(template)}))
		w.expectCode(w.trySet(Root, api.Care{}, "app/USER@2"), api.CodeInvalid)
		w.Set("db/PW@2")
		expect(w, "it keeps its value", w.Get("app/URL"), "db/PW@1")
		expect(w, "why", w.stopOf("app/URL"), api.TemplateFails)
		w.Set("db/PW@3")
		expect(w, "it follows again", w.Get("app/URL"), "db/PW@3")
		expect(w, "stopped values", len(w.Status().Overdue.Stopped), 0)
	})
}

func TestADeniedValueIsMarkedWhenItIsSetAgain(t *testing.T) {
	Run(t, "", func(w *World) {
		w.Set("app/PW@1")
		w.AddNode("web", Target("env", "app/PW")+guarded)
		w.ApproveAll()
		w.Set("app/PW@2")
		w.Must(Err(w.Hub.Decide(Root, api.Decision{Pushes: []api.HeldRef{only(w, w.Reviews()).HeldRef}, Deny: true})))
		w.Set("app/PW@3")
		w.Set("app/PW@2")
		review := only(w, w.Reviews())
		expect(w, "denied by", only(w, review.Secrets).DeniedBy, "root")
		w.expectCode(Err(w.Hub.Decide(Root, api.Decision{Pushes: []api.HeldRef{review.HeldRef}})), api.CodeConflict)
	})
}

func TestAPurgeNamesWhatStillHasItsValues(t *testing.T) {
	Run(t, "keep_versions = 2\n"+access("ann", "mine", "get", "set", "rm", "operate"), func(w *World) {
		ctx := w.T.Context()
		cp := func(from, to string) { w.Edited(w.Hub.Copy(ctx, Root, api.CopyRequest{From: from, To: to})) }
		purge := func(caller localapi.Caller, name string) string {
			purged := w.Edited(w.Hub.Remove(caller, api.RemoveRequest{Names: []string{name}, Purge: true, Force: true}))
			return strings.Join(purged.Remains, ", ")
		}
		w.Set("db/PW@1")
		cp("db/PW", "copy/PW")
		cp("db/PW", "old/PW")
		cp("db/PW", "mine/PW")
		w.Edited(w.derive(Root, "copy/URL", "copy/PW"))
		w.Set("old/PW@2")
		expect(w, "beyond the scope", purge(User("ann"), "mine/PW"), api.HiddenSecret)
		w.Set("db/PW@2")
		w.Set("db/PW@3")
		expect(w, "copies of a version that was dropped", purge(Root, "db/PW"), "copy/PW, copy/URL, old/PW")
		expect(w, "the copy", w.Get("copy/PW"), "db/PW@1")
		expect(w, "a copy of the same original", purge(Root, "copy/PW"), "old/PW")

		w.Edited(w.Hub.Move(ctx, Root, api.CopyRequest{From: "old/PW", To: "new/PW"}))
		expect(w, "the old name of a move", purge(Root, "old/PW"), "new/PW")
		expect(w, "the last", purge(Root, "new/PW"), "")

		w.Set("src/PW@1")
		w.Edited(w.Hub.Derive(ctx, Root, api.DeriveRequest{Name: "app/LINK", Link: "src/PW"}))
		expect(w, "the source of a link", purge(Root, "app/LINK"), "src/PW")
	})
}

func TestAPurgeConfirmsNoGuess(t *testing.T) {
	Run(t, access("ann", "mine", "get", "set", "rm", "operate"), func(w *World) {
		ctx := w.T.Context()
		w.Set("mine/PW@1")
		w.Edited(w.Hub.Copy(ctx, Root, api.CopyRequest{From: "mine/PW", To: "db/PW"}))
		w.Edited(w.Hub.Remove(Root, api.RemoveRequest{Names: []string{"db/PW"}, Purge: true}))
		w.Set("db/PW@2")
		w.Edited(w.Hub.Set(ctx, User("ann"), api.SetRequest{Values: api.Values{"mine/PW": Plain("db/PW@2")}}))
		purged := w.Edited(w.Hub.Remove(User("ann"), api.RemoveRequest{Names: []string{"mine/PW"}, Purge: true}))
		expect(w, "remains", len(purged.Remains), 0)
	})
}

func TestARemovedNodeIsNotSaidToKnowTheSourcesOfALaterTemplate(t *testing.T) {
	Run(t, "", func(w *World) {
		w.Set("db/PW@1", "db/LATER@1")
		w.Edited(w.derive(Root, "app/URL", "db/PW"))
		w.AddNode("web", Target("env", "app/URL"))
		w.Must(Err(w.Hub.Revoke(Root, "web")))
		w.Edited(w.derive(Root, "app/URL", "db/LATER"))
		removed, err := w.Hub.RemoveNodes(w.T.Context(), Root, api.NodesRequest{Nodes: []string{"web"}})
		w.Must(err)
		expect(w, "to be changed", strings.Join(only(w, removed).Received, " "), "app/URL db/PW")
	})
}
