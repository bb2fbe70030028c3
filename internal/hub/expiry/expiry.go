// Package expiry says which secrets are near their expiry, for status, alerts and metrics. It needs no keys.
package expiry

import (
	"slices"
	"sync"
	"time"

	"postern/internal/api"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
)

// Secret is a current version that has an expiry.
type Secret struct {
	Name, Owner string
	// Start is zero unless a certificate gives the date.
	Start, Expiry time.Time
}

// Calendar reads the vault only after it has changed. The zero Calendar is ready, and is safe for concurrent use.
type Calendar struct {
	mu sync.Mutex
	// secrets are as of these revisions of the vault and its dates.
	revisions [2]uint64
	secrets   []Secret
}

// all returns the secrets with the earliest expiry first, and no owners. The caller must not change them.
func (c *Calendar) all(tx store.Tx) ([]Secret, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	revisions := [2]uint64{vault.Revision(tx), vault.DatesRevision(tx)}
	if revisions == c.revisions {
		return c.secrets, nil
	}
	var secrets []Secret
	err := vault.EachExpiry(tx, func(name string, d vault.Dates) {
		start, expiry := d.Expiry()
		secrets = append(secrets, Secret{Name: name, Start: start, Expiry: expiry})
	})
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(secrets, func(a, b Secret) int { return a.Expiry.Compare(b.Expiry) })
	c.revisions, c.secrets = revisions, secrets
	return secrets, nil
}

// Due lists the secrets that have expired or soon will, the earliest first.
func (c *Calendar) Due(db *store.DB, within time.Duration) (due []Secret, err error) {
	err = db.View(func(tx store.Tx) error {
		all, err := c.all(tx)
		for _, s := range all {
			if IsSoon(s.Start, s.Expiry, within) {
				s.Owner = vault.DetailsOf(tx, s.Name).Owner
				due = append(due, s)
			}
		}
		return err
	})
	return due, err
}

// Count sums up the secrets that the caller sees.
func (c *Calendar) Count(tx store.Tx, within time.Duration, sees func(name string) bool) (counts api.ExpiryCounts, err error) {
	all, err := c.all(tx)
	now := time.Now()
	for _, s := range all {
		if !sees(s.Name) {
			continue
		}
		if counts.Earliest.IsZero() {
			counts.Earliest, counts.Within = s.Expiry, within
		}
		switch {
		case s.Expiry.Before(now):
			counts.Expired++
		case IsSoon(s.Start, s.Expiry, within):
			counts.Expiring++
		}
	}
	return counts, err
}

// usualLife is the life of the certificates for which alert_cert_within is meant.
const usualLife = 90 * 24 * time.Hour

// IsSoon reports whether something has less than within left. A certificate with a
// shorter life than usual gets the same share of its life, and none alerts in the
// first half. If start is zero, within stands.
func IsSoon(start, expiry time.Time, within time.Duration) bool {
	life := max(0, expiry.Sub(start))
	if life < usualLife {
		within = time.Duration(float64(within) * float64(life) / float64(usualLife))
	}
	return !expiry.IsZero() && time.Until(expiry) < min(within, life/2)
}
