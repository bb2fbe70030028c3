package ledger

import (
	"bytes"
	"maps"
	"slices"

	"postern/internal/durable"
	"postern/internal/safepath"
	"postern/internal/secret"
	"postern/internal/wire"
)

// Quotes are the places where an operator's own file contains some values. Such a
// file often has the same password that was later put in the vault.
type Quotes struct {
	Origin Origin  `json:"origin"`
	Places []quote `json:"places"`
	// in is the digest of that file.
	in wire.Digest
}

type quote struct {
	Secret string `json:"secret"`
	At     int    `json:"at"`
	Length int    `json:"length"`
}

const (
	// shortestQuote leaves out values such as a port or "true", which a file may contain by chance.
	shortestQuote = 6
	maxQuoting    = 8 << 20 // bytes in the file
)

// FindQuotes searches a file for the values. It returns nil if it finds none.
func (l *Ledger) FindQuotes(dir *durable.Dir, name string, found Found, values secret.Set, origin Origin) *Quotes {
	if found.Size > maxQuoting {
		return nil
	}
	content, _, _ := safepath.ReadIn(dir, name) // if it cannot be read, the copy fails later
	defer content.Clear()
	q := &Quotes{Origin: Origin{Sent: origin.Sent}, in: l.Digest(content)}
	quoted := secret.Set{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		value := bytes.TrimSpace(values[name].Expose())
		for from := 0; len(value) >= shortestQuote && len(q.Places) < wire.MaxTargetValues; {
			at := bytes.Index(content.Expose()[from:], value)
			if at < 0 {
				break
			}
			q.Places = append(q.Places, quote{name, from + at, len(value)})
			quoted[name] = secret.Value{}
			from += at + len(value)
		}
	}
	if len(q.Places) == 0 {
		return nil
	}
	q.Origin.Selectors, q.Origin.Names = origin.Selectors, hashNames(quoted)
	return q
}

// split returns the places of withdrawn values, and the remaining quotes. Those are nil if none remain.
func (q *Quotes) split(w withdrawn) (gone []quote, kept *Quotes) {
	kept = &Quotes{Origin: q.Origin}
	for _, place := range q.Places {
		if w.reachesSecret(q.Origin, place.Secret) {
			gone = append(gone, place)
		} else {
			kept.Places = append(kept.Places, place)
		}
	}
	if kept.Places == nil {
		return gone, nil
	}
	return gone, kept
}
