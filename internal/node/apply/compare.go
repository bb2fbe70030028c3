package apply

import "postern/internal/wire"

// comparison says how the written values differ from those in a note. It is reported only while both stamps are current.
type comparison struct {
	wire.Comparison
	note, written wire.Stamp
}

// compare answers a note that has digests. It is nil if the node no longer has the values that it wrote.
func (e *Engine) compare(note *wire.Note) *comparison {
	e.mu.Lock()
	t := e.find(note.Target)
	if t == nil || note.Envelope == nil || t.record.Values == nil {
		e.mu.Unlock()
		return nil
	}
	record := t.record
	e.mu.Unlock()

	own, err := e.ledger.OpenValues(record.Values)
	defer own.Clear()
	var found wire.Comparison
	if err == nil {
		found, err = e.ledger.Identity.Sealing.Compare(note, own)
	}
	if err != nil || !found.Fits() {
		e.Log.Debug("cannot compare the written values with the hub's", "target", note.Target, "error", err)
		return nil
	}
	return &comparison{found, note.Stamp, record.Stamp}
}
