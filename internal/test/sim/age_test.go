package sim

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/hub/store"
	"postern/internal/localapi"
	"postern/internal/test/testserver"
)

const day = 24 * time.Hour

func (w *World) listed(name string) api.Listed {
	w.T.Helper()
	listing, err := w.Hub.List(Root, name)
	w.Must(err)
	return only(w, listing)
}

func (w *World) describe(name string, details api.Details) {
	w.T.Helper()
	w.Must(Err(w.Hub.Describe(Root, api.DescribeRequest{Names: []string{name}, Details: details})))
}

func inDays(days time.Duration) *string {
	return new(time.Now().Add(days * day).UTC().Format(time.RFC3339))
}

func TestAnExpiryGoesWithItsValueAndAnOwnerWithItsName(t *testing.T) {
	t.Parallel()
	Run(t, "", func(w *World) {
		ctx, date := w.T.Context(), inDays(30)
		shown := func(name string) string {
			l := w.listed(name)
			return fmt.Sprint(l.Expires.Format(time.RFC3339) == *date, " ", l.Owner, " ", l.Note)
		}
		w.Edited(w.Hub.Set(ctx, Root, api.SetRequest{Values: Values("app/A@1"), Details: api.Details{Expires: date, Owner: new("pay")}}))
		first := w.listed("app/A").Time
		w.Must(Err(w.Hub.Lock(Root, localapi.None{})))
		w.describe("app/A", api.Details{Note: new("renew")})
		w.Unlock()
		expect(w, "described", shown("app/A"), "true pay renew")
		expect(w, "its version", w.listed("app/A").Number, 1)

		w.Pass(time.Minute)
		expect(w, "the loss is told", only(w, w.Set("app/A@2").Secrets).LostExpiry, true)
		expect(w, "a new value", shown("app/A"), "false pay renew")
		w.Edited(w.Hub.Rollback(ctx, Root, api.RollbackRequest{Ref: api.Ref{Name: "app/A"}}))
		w.Edited(w.Hub.Copy(ctx, Root, api.CopyRequest{From: "app/A", To: "app/B"}))
		w.Edited(w.Hub.Move(ctx, Root, api.CopyRequest{From: "app/A", To: "app/C"}))
		for _, name := range []string{"app/B", "app/C"} {
			expect(w, name, shown(name), "true pay renew")
			expect(w, "the age of "+name, w.listed(name).Since, first)
		}
		w.Set("app/A@3", "app/YOUNG@1")
		expect(w, "older", w.search(Root, api.SearchRequest{OlderThan: time.Minute}), "app/B app/C")
		w.describe("app/B", api.Details{Expires: new(""), Owner: new("")})
		expect(w, "cleared", shown("app/B"), "false  renew")
		w.Edited(w.Hub.Remove(Root, api.RemoveRequest{Names: []string{"app/C"}, Purge: true}))
		expect(w, "removed", w.search(Root, api.SearchRequest{Removed: true}), "app/C")
		w.Set("app/C@1")
		expect(w, "after a purge", shown("app/C"), "false  ")
		expect(w, "the name that was moved away", shown("app/A"), "false  ")
		w.expectCode(Err(w.Hub.Describe(Root, api.DescribeRequest{Names: []string{"app/C"}, Details: api.Details{Note: new("a\x1b[2J")}})), api.CodeInvalid)
	})
}

func TestACertificatesExpiryIsReadOnEveryWayIn(t *testing.T) {
	t.Parallel()
	Run(t, alerting+follows, func(w *World) {
		soon := time.Now().Add(5 * day).Truncate(time.Second)
		c := testserver.NewCertificate(w.T, soon)
		w.setTo(Root, "app/CHAIN", c.Key+c.CA+c.Leaf)
		w.setTo(Root, "app/CA", c.CA)
		w.setTo(Root, "app/JSON", `{"cert": "`+strings.ReplaceAll(c.Leaf, "\n", `\n`)+`"}`)
		w.setTo(Root, "app/KEY", c.Key+"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n")
		w.Edited(w.derive(Root, "app/DERIVED", "app/CHAIN"))
		n := w.NewNode("acme", Source("cert", "app/UPLOADED"))
		n.Write("cert", c.Leaf)
		n.Enrol()
		w.Finish()
		const all = "app/CHAIN app/DERIVED app/JSON app/UPLOADED"
		expiring := api.SearchRequest{Expiring: new(30 * day)}
		expect(w, "expiring", w.search(Root, expiring), all)
		expect(w, "a chain's date", w.listed("app/CHAIN").Expires.Equal(soon), true)
		expect(w, "alerts", w.expiringAlerts(), all)

		// As the first release left it.
		w.Must(w.Hub.DB.Update(func(tx store.Tx) error {
			return errors.Join(tx.DeleteWhere(store.Dates, "", func(string) bool { return true }), tx.In(store.Meta).Delete([]byte("certificates-read")))
		}))
		w.RestartHub()
		expect(w, "after an upgrade", w.search(Root, expiring), all)

		w.describe("app/CHAIN", api.Details{Expires: new(api.Never)})
		w.describe("app/JSON", api.Details{Expires: inDays(-1)})
		w.Finish()
		expect(w, "alerts", w.expiringAlerts(), "app/DERIVED app/JSON app/UPLOADED")
		counts := w.Status().Overdue.Expiry
		expect(w, "expired and expiring", [2]int{counts.Expired, counts.Expiring}, [2]int{1, 2})
	})
}

func (w *World) expiringAlerts() string {
	var subjects []string
	w.Must(w.Hub.DB.View(func(tx store.Tx) error {
		return tx.In(store.Firing).ForEach(func(key, _ []byte) error {
			if subject, found := strings.CutPrefix(string(key), "expiring "); found {
				subjects = append(subjects, subject)
			}
			return nil
		})
	}))
	return strings.Join(subjects, " ")
}

func TestASecretIsUnusedUnlessSomethingUsesItOrReadItLately(t *testing.T) {
	t.Parallel()
	Run(t, Checks, func(w *World) {
		w.Set("app/A@1", "app/sub/B@1", "db/USER@1", "db/PW@1", "lib/SOURCE@1", "lib/READ@1")
		w.Edited(w.derive(Root, "lib/DERIVED", "lib/SOURCE"))
		w.AddNode("web", Target("env", "app/*")).Stop()
		w.Get("lib/READ")
		unused := api.SearchRequest{Unused: true}
		expect(w, "unused", w.search(Root, unused), "app/sub/B lib/DERIVED")
		w.StopHub()
		w.Pass(api.RecentRead + day)
		w.StartHubLocked()
		expect(w, "unused later", w.search(Root, unused), "app/sub/B lib/DERIVED lib/READ")
	})
}
