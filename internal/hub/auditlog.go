package hub

import (
	"context"
	"slices"
	"strings"

	"postern/internal/hub/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/config"
	"postern/internal/hub/store"
	"postern/internal/names"
	"postern/internal/wire"
)

// auditPage is how many rows one read transaction looks at. A long one would
// keep the database from growing.
const auditPage = 1000

// Audit emits matching rows, oldest first.
func (h *Hub) Audit(ctx context.Context, caller Caller, request api.AuditRequest, emit func([]audit.Entry) error) error {
	sees, err := h.authorise(caller, "audit", config.Audit)
	if err != nil {
		return err
	}
	prefix := strings.TrimSuffix(request.Prefix, "/")
	matches := func(e *audit.Entry) bool {
		return sees.trimRow(e) && (request.Node == "" || e.Node == request.Node) && !e.Time.Before(request.Since) &&
			(prefix == "" || slices.ContainsFunc(e.Secrets, func(s audit.Secret) bool { return names.Under(s.Name, prefix) }))
	}
	sieve := audit.Sieve{Since: request.Since}
	if request.Node != "" {
		sieve.Words = append(sieve.Words, `"node":"`+request.Node+`"`)
	}
	if prefix != "" {
		sieve.Words = append(sieve.Words, `"name":"`+prefix)
	}
	var last uint64
	if err := h.db.View(func(tx store.Tx) error { last = audit.Last(tx); return nil }); err != nil {
		return err
	}
	if request.Limit <= 0 {
		for first := uint64(1); first <= last && ctx.Err() == nil; first += auditPage {
			page, err := h.auditRows(first, min(first+auditPage-1, last), sieve, matches)
			if err == nil {
				err = emit(page)
			}
			if err != nil {
				return err
			}
		}
		return ctx.Err()
	}
	var newest []audit.Entry
	for size := uint64(min(request.Limit, auditPage)); last > 0 && len(newest) < request.Limit && ctx.Err() == nil; size = auditPage {
		first := last - min(size, last) + 1
		page, err := h.auditRows(first, last, sieve, matches)
		if err != nil {
			return err
		}
		slices.Reverse(page)
		newest, last = append(newest, page...), first-1
	}
	newest = newest[:min(len(newest), request.Limit)]
	slices.Reverse(newest)
	return emit(append([]audit.Entry{}, newest...))
}

func (h *Hub) auditRows(first, last uint64, sieve audit.Sieve, matches func(*audit.Entry) bool) ([]audit.Entry, error) {
	rows := []audit.Entry{}
	err := h.db.View(func(tx store.Tx) error {
		entries, err := audit.Read(tx, first, last, sieve)
		for _, entry := range entries {
			if matches(&entry) {
				rows = append(rows, entry)
			}
		}
		return err
	})
	return rows, err
}

// VerifyAudit checks the whole chain, and that it holds earlier unless that is zero.
func (h *Hub) VerifyAudit(caller Caller, earlier wire.Digest) (head audit.Head, err error) {
	if _, err := h.authorise(caller, "audit", config.Audit); err != nil {
		return head, err
	}
	err = h.db.View(func(tx store.Tx) error {
		head, err = audit.Verify(tx, earlier)
		return err
	})
	return head, err
}

// trimRow cuts e down to the scope, and reports whether anything is left.
func (s scope) trimRow(e *audit.Entry) bool {
	if s.all {
		return true
	}
	all := len(e.Secrets)
	if e.Secrets = slices.DeleteFunc(e.Secrets, func(secret audit.Secret) bool { return !s.has(secret.Name) }); len(e.Secrets) < all && e.Refused != "" {
		e.Refused = hidden
	}
	return len(e.Secrets) > 0
}
