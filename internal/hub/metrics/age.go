package metrics

import "postern/internal/api"

// overdue counts secrets, and names none.
func (s scrape) overdue(o api.Overdue) {
	if o.Failure != "" {
		return // what could not be counted must not look like none
	}
	s.gauge("secrets_expired", "How many secrets are past their expiry.")(float64(o.Expiry.Expired))
	s.gauge("secrets_expiring", "How many more are so near it that they alert.")(float64(o.Expiry.Expiring))
	s.moment("secrets_earliest_expiry", "The first expiry of any secret.")(o.Expiry.Earliest)
	if !o.Exposed.Uncounted {
		s.gauge("secrets_exposed", "How many present values revoked nodes have had.")(float64(o.Exposed.Secrets))
	}
}
