package api

import "testing"

func TestARowIsDescribedByItsNodeAndTarget(t *testing.T) {
	for want, row := range map[string]AuditRow{
		"web1/env": {Node: "web1", Target: "env"},
		"web1":     {Node: "web1"},
		"redis":    {Target: "redis"},
	} {
		if got := (AuditEntry{AuditRow: row}).Describe(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
