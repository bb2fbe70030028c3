package members

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/config"
	"postern/internal/hub/grants"
	"postern/internal/hub/store"
)

const (
	// auditedGrantsRow is the meta row with what the audit log last said of [[grant]].
	// It only shows what has changed, also while the hub was stopped, and grants nothing.
	auditedGrantsRow = "audited-grants"
	// grantLimitsRow has the grants.Limits. A hub that has always been alone has none.
	grantLimitsRow = "grant-limits"
)

// followed is the config whose grants.Keys are in force.
type followed struct {
	mu     sync.Mutex
	config *config.Hub
	// since is when this hub became active. What another said before may be from before its last reload.
	since time.Time
	// name is the one under which this hub's tables are stored.
	name string
	// gives is all that config gives, to nodes and people.
	gives grants.Summary
	// rights is config, less what the limits take away. It needs no mu.
	rights atomic.Pointer[config.Hub]
}

// FollowGrants audits what differs in a config's [[grant]] tables, and then puts them in force.
// A call with another config than the last is a reload.
func (m *Members) FollowGrants(cfg *config.Hub, hubs api.Hubs) error {
	m.followed.mu.Lock()
	defer m.followed.mu.Unlock()
	if m.followed.config == nil {
		m.followed.since = time.Now()
	}
	return m.follow(cfg, hubs)
}

// SettleGrants follows a change of the hubs, or of their configs.
func (m *Members) SettleGrants(hubs api.Hubs) error {
	m.followed.mu.Lock()
	defer m.followed.mu.Unlock()
	if hubs.Asked == m.followed.name && m.GrantsLimitedBy() == nil {
		return nil
	}
	return m.follow(m.followed.config, hubs)
}

// Rights is the config, less what another hub's did not give to a node or a person.
func (m *Members) Rights() *config.Hub { return m.followed.rights.Load() }

// GrantsLimitedBy names the hubs whose configs keep part of this one's from being in force.
func (m *Members) GrantsLimitedBy() []string { return m.rules.Load().LimitedBy() }

func (m *Members) follow(cfg *config.Hub, hubs api.Hubs) error {
	rules := grants.New(cfg.Grants)
	present, audited, stored := rules.Summary(), grants.Summary{}, grants.Limits{}
	err := m.DB.View(func(tx store.Tx) error {
		_, auditedErr := tx.GetJSON(store.Meta, auditedGrantsRow, &audited)
		_, limitsErr := tx.GetJSON(store.Meta, grantLimitsRow, &stored)
		return errors.Join(auditedErr, limitsErr)
	})
	if err != nil {
		return err
	}
	gives := present.WithConfig(cfg)
	others := m.limitsOfOthers(stored, gives, hubs, cmp.Or(m.followed.config, cfg) != cfg)
	rules = rules.Within(others)
	limits := maps.Clone(others)
	if hubs.Asked != "" {
		limits[hubs.Asked] = gives
	}
	var rows []audit.Row
	for _, word := range present.Changed(audited) {
		rows = append(rows, grantRow(word, audited[word], present[word]))
	}
	if by := rules.LimitedBy(); !slices.Equal(by, m.GrantsLimitedBy()) {
		rows = append(rows, limitRow(by))
	}
	if rows == nil && maps.EqualFunc(limits, stored, func(a, b grants.Summary) bool { return len(a.Changed(b)) == 0 }) {
		m.rules.Store(rules) // a table may have moved, which needs no room on the disk
	} else if err := m.storeGrants(rules, limits, rows); err != nil {
		return err
	}
	m.followed.config, m.followed.name, m.followed.gives = cfg, hubs.Asked, gives
	m.followed.rights.Store(others.OnConfig(cfg))
	return nil
}

// limitsOfOthers keeps the stored limits that still take something away from present.
func (m *Members) limitsOfOthers(stored grants.Limits, present grants.Summary, hubs api.Hubs, isReload bool) grants.Limits {
	limits := grants.Limits{}
	for name, limit := range stored {
		if isReload { // what an edit adds is newer than any other hub's file
			limit = limit.With(present.Beyond(m.followed.gives))
		}
		member := slices.IndexFunc(hubs.Members, func(other api.HubMember) bool { return other.Name == name })
		switch {
		case name == hubs.Asked, len(present.Beyond(limit)) == 0:
		case member < 0 && isReload: // the hub is gone, and the operator has chosen this config
		case member >= 0 && m.agrees(hubs.Members[member]):
		default:
			limits[name] = limit
		}
	}
	return limits
}

func (m *Members) agrees(other api.HubMember) bool {
	differs := slices.ContainsFunc(other.ConfigDiffers, func(key string) bool { return slices.Contains(grants.Keys, key) })
	return other.LastContact.After(m.followed.since) && !differs
}

func (m *Members) storeGrants(rules *grants.Rules, limits grants.Limits, rows []audit.Row) error {
	return m.DB.Update(func(tx store.Tx) error {
		for _, row := range rows {
			if err := audit.Append(tx, row); err != nil {
				return err
			}
		}
		tx.OnCommit(func() { m.regrant(rules) })
		err := tx.PutJSON(store.Meta, auditedGrantsRow, rules.Summary())
		if len(limits) == 0 {
			return errors.Join(err, tx.In(store.Meta).Delete([]byte(grantLimitsRow)))
		}
		return errors.Join(err, tx.PutJSON(store.Meta, grantLimitsRow, limits))
	})
}

func grantRow(word string, before, after []string) audit.Row {
	row := audit.Row{Actor: audit.Hub, Action: "grant"}
	row.Detail = fmt.Sprintf("the config gives %s [%s], and gave [%s]", word, strings.Join(after, " "), strings.Join(before, " "))
	if !strings.Contains(word, "=") {
		row.Node = word
	}
	return row
}

func limitRow(by []string) audit.Row {
	row := audit.Row{Actor: audit.Hub, Action: "grant", Detail: "all that the config gives is in force again"}
	if by != nil {
		row.Detail = "of what the config gives, only that is in force which " + strings.Join(by, " and ") + " gave too"
	}
	return row
}

// regrant runs as a transaction commits, so no record changes meanwhile.
func (m *Members) regrant(rules *grants.Rules) {
	before := m.rules.Swap(rules)
	for _, node := range m.Registry.Nodes() {
		if !slices.Equal(before.Of(node.Role), rules.Of(node.Role)) {
			m.Fleet.SetMember(m.MemberOf(node))
		}
	}
}
