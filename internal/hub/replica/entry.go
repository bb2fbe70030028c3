package replica

import (
	"errors"

	"golang.org/x/crypto/cryptobyte"

	"postern/internal/hub/store"
	"postern/internal/wire"
)

// header begins each entry. A commit is one entry, or several in a row, and counts once the last is committed.
type header struct {
	// id is the commit's own, and base that of the commit before it.
	id, base string
	// term is the Lease's. raft may have lost and won the lead since, and then the entry is void.
	term uint64
	// part counts the commit's entries from 0.
	part        uint64
	last, fresh bool
}

var errEntry = errors.New("an entry of the replicated log is damaged, or from a newer version")

func flag(set bool) []byte {
	if set {
		return []byte{1}
	}
	return nil
}

func (h header) encode(writes []byte) []byte {
	return wire.Frame([]byte(h.id), []byte(h.base), wire.Integer(h.term), wire.Integer(h.part), flag(h.last), flag(h.fresh), writes)
}

func decodeEntry(data []byte) (h header, writes []byte, err error) {
	f, err := wire.UnframeExactly(data, 7)
	if err != nil {
		return header{}, nil, errEntry
	}
	return header{string(f[0]), string(f[1]), wire.Number(f[2]), wire.Number(f[3]), len(f[4]) > 0, len(f[5]) > 0}, f[6], nil
}

func appendWrite(writes []byte, w store.Write) []byte {
	framed := wire.Frame([]byte(w.Bucket), w.Inner, []byte{byte(w.Op)}, w.Key, w.Value, wire.Integer(w.Count))
	return append(writes, wire.Frame(framed)...)
}

func decodeWrites(data []byte) (writes []store.Write, err error) {
	for rest := cryptobyte.String(data); !rest.Empty(); {
		var size uint32
		var framed []byte
		if !rest.ReadUint32(&size) || !rest.ReadBytes(&framed, int(size)) {
			return nil, errEntry
		}
		f, err := wire.UnframeExactly(framed, 6)
		if err != nil || len(f[2]) != 1 {
			return nil, errEntry
		}
		w := store.Write{Bucket: store.Bucket(f[0]), Op: store.Op(f[2][0]), Key: f[3], Value: f[4], Count: wire.Number(f[5])}
		if len(f[1]) > 0 {
			w.Inner = f[1]
		}
		writes = append(writes, w)
	}
	return writes, nil
}
