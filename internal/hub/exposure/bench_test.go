//go:build bench

package exposure_test

import (
	"fmt"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/names"
	ht "postern/internal/test/hubtest"
)

// BenchmarkLargeVault has 100,000 names, which one user has set and a revoked node has had 1,000 of.
func BenchmarkLargeVault(b *testing.B) {
	const count = 100_000
	h := ht.Open(b, "")
	words := make([]string, count)
	for i := range words {
		words[i] = fmt.Sprintf("app/f%d/K%d=value%[2]d", i/1000, i)
	}
	h.Store(words...)
	h.AddNode(api.InviteRequest{Name: "web"}, names.Selector("app/f0/*"))
	ht.Must(b, ht.ErrOf(h.Revoke(ht.Root, "web")))
	for _, c := range []struct {
		name    string
		request api.SearchRequest
		want    int
	}{
		{"all", api.SearchRequest{}, count},
		{"expiring", api.SearchRequest{Expiring: new(time.Hour)}, 0},
		{"unused", api.SearchRequest{Unused: true}, count},
		{"removed", api.SearchRequest{Removed: true}, 0},
		{"exposed-to", api.SearchRequest{ExposedTo: []string{"web"}}, 1000},
		{"read-by", api.SearchRequest{ReadBy: []string{ht.Root.Name}}, count},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				if found, err := h.Search(ht.Root, c.request); err != nil || len(found.Secrets) != c.want {
					b.Fatalf("found %d, want %d (%v)", len(found.Secrets), c.want, err)
				}
			}
		})
	}
	b.Run("set and status", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			h.Store(fmt.Sprint("app/OTHER=", i))
			if status, err := h.Status(ht.Root, api.StatusRequest{}); err != nil || status.Overdue.Exposed.Secrets != 1000 {
				b.Fatalf("got %+v (%v)", status.Overdue, err)
			}
		}
	})
}
