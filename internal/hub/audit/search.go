package audit

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"postern/internal/api"
	"postern/internal/hub/store"
)

// stride is how many rows one read transaction looks at. A long one would
// keep the database from growing.
const stride = 1000

// Search is a filter, and the rows from first to last that are left for it.
type Search struct {
	Filter
	db          *store.DB
	first, last uint64
	// archived is the cut, as it was when the search began.
	archived uint64
	// forwards has a limit keep the oldest rows, so that a reader who goes on from a row misses none.
	forwards bool
}

var errStopped = errors.New("the hub stopped before the end of the audit log")

// NewSearch is for the rows that a request asks for. sees may be nil.
func NewSearch(db *store.DB, request api.AuditRequest, sees func(name string) bool) (Search, error) {
	s := Search{db: db, forwards: request.After != nil, Filter: Filter{
		Actor: request.Actor, Node: request.Node, Prefix: strings.TrimSuffix(request.Prefix, "/"),
		Since: request.Since, Brief: request.Brief, Sees: sees,
	}}
	err := db.View(func(tx store.Tx) error {
		cut, err := CutOf(tx)
		s.archived, s.first, s.last = cut.Seq, max(First(tx, request.Since), cut.Seq+1), Last(tx)
		if err != nil || request.After == nil {
			return err
		}
		if *request.After > s.last {
			return api.CodeNotFound.Errorf("there is no row %d: the audit log ends at row %d; was the hub restored?",
				*request.After, s.last)
		}
		s.first = max(s.first, *request.After+1)
		return checkKept(tx, *request.After+1)
	})
	if request.Before > 0 {
		s.last = min(s.last, request.Before-1)
	}
	return s, err
}

// read appends to rows.
func (s Search) read(ctx context.Context, rows []Entry, first, last uint64) (_ []Entry, err error) {
	if ctx.Err() != nil {
		return nil, errStopped
	}
	err = s.db.View(func(tx store.Tx) error {
		rows, err = appendRows(rows, tx, first, last, s.Filter)
		return err
	})
	return rows, err
}

// eachNewest visits the newest limit rows in brief, newest first.
func (s Search) eachNewest(ctx context.Context, limit int, visit func(Entry)) error {
	s.Brief = true
	for size := uint64(min(limit, stride)); s.first <= s.last && limit > 0; size = min(2*size, stride) {
		first := s.last - min(size-1, s.last-s.first)
		rows, err := s.read(ctx, nil, first, s.last)
		if err != nil {
			return err
		}
		for _, row := range slices.Backward(rows[max(0, len(rows)-limit):]) {
			visit(row)
		}
		s.last, limit = first-1, limit-len(rows)
	}
	return nil
}

// Each emits limit rows, or with 0 all, oldest first. It holds few at a time, and uses emit's slice again.
func (s Search) Each(ctx context.Context, limit int, emit func([]Entry) error) (err error) {
	if limit > 0 && !s.forwards {
		oldest := s.last + 1
		err = s.eachNewest(ctx, limit, func(row Entry) { oldest = row.Seq })
		s.first = oldest
	}
	if err != nil {
		return err
	}
	found, left := []Entry{}, math.MaxInt
	if limit > 0 {
		left = limit
	}
	// One row can name the whole vault, so a small limit begins with few.
	for size := uint64(min(left, stride)); s.first <= s.last && len(found) < left; size = min(2*size, stride) {
		if found, err = s.read(ctx, found, s.first, min(s.first+size-1, s.last)); err != nil {
			return err
		}
		s.first, found = s.first+size, found[:min(len(found), left)]
		if len(found) < stride {
			continue
		}
		if err := emit(found); err != nil {
			return err
		}
		found, left = found[:0], left-len(found)
	}
	return emit(found)
}

// Page returns the newest rows within api.AuditReach of where the search starts.
func (s Search) Page(limit int) (page api.AuditRows, err error) {
	page.Archived = s.archived
	start, limit := s.first, min(limit, api.MaxPage)
	s.first = max(s.first, s.last+1-min(s.last, api.AuditReach))
	// The reach keeps this too short to be worth cancelling.
	err = s.eachNewest(context.Background(), limit, func(row Entry) {
		if page.Rows = append(page.Rows, row); len(page.Rows) == limit {
			page.Next = row.Seq
		}
	})
	if page.Next = cmp.Or(page.Next, s.first); page.Next == start {
		page.Next = 0
	}
	return page, err
}
