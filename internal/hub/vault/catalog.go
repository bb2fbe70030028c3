package vault

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"strings"

	"postern/internal/api"
	"postern/internal/hub/store"
	"postern/internal/names"
	"postern/internal/wire"
)

// Version is all that is known of one value without the master key.
type Version = api.Version

func encodeVersion(v Version) []byte {
	var removed []byte
	if v.Removed {
		removed = []byte{1}
	}
	fields := [][]byte{[]byte(v.Name), wire.Integer(v.Number), v.ID[:], wire.Integer(uint64(v.Size)),
		wire.Integer(v.Revision), wire.Integer(wire.MillisOf(v.Time)), []byte(v.Actor), removed}
	if v.Origin != nil {
		origin, _ := json.Marshal(v.Origin) // it has only strings and booleans
		fields = append(fields, origin)
	}
	return wire.Frame(fields...)
}

func decodeVersion(data []byte) (Version, error) {
	f, err := wire.Unframe(data)
	var origin *api.Origin
	if len(f) == 9 {
		f, err = f[:8], json.Unmarshal(f[8], &origin)
	}
	if err != nil || len(f) != 8 || len(f[2]) != 16 {
		return Version{}, store.Damaged(store.Versions, errors.New("malformed version"))
	}
	return Version{
		Name: string(f[0]), Number: wire.Number(f[1]), ID: [16]byte(f[2]), Size: int(wire.Number(f[3])),
		Revision: wire.Number(f[4]), Time: wire.Millis(wire.Number(f[5])).Time().UTC(), Actor: string(f[6]), Removed: len(f[7]) > 0,
		Origin: origin,
	}, nil
}

// decodeFiled refuses a row under another's key. Grants are checked on the key
// and values are read by the row, so a copied row would get round them.
func decodeFiled(data []byte, belongsHere func(Version) bool) (Version, error) {
	v, err := decodeVersion(data)
	if err == nil && !belongsHere(v) {
		return Version{}, store.Damaged(store.Versions, errors.New("a version is filed under another name"))
	}
	return v, err
}

// headKey puts the secrets of one folder side by side, apart from its subfolders.
func headKey(name string) []byte {
	key := names.Key(name)
	return []byte(strings.TrimSuffix(name, key) + "\x00" + key)
}

// Each version is a bucket of its own. bbolt inlines the small ones, and does
// not rewrite a large one when its neighbours change.
func versionKey(name string, number uint64) []byte {
	return append([]byte(name+"\x00"), wire.Integer(number)...)
}

var (
	aboutField = []byte("about")
	valueField = []byte("value")
)

// Revision counts the vault's changes.
func Revision(tx store.Tx) uint64 { return tx.In(store.Heads).Sequence() }

// NotFoundError is a name that is not set.
type NotFoundError string

func (e NotFoundError) Error() string { return string(e) + " is not set" }

func notFound(name string) error { return api.CodeNotFound.Wrap(NotFoundError(name)) }

// Head returns the current version of name.
func Head(tx store.Tx, name string) (Version, error) {
	data := tx.In(store.Heads).Get(headKey(name))
	if data == nil {
		return Version{}, notFound(name)
	}
	return decodeFiled(data, func(v Version) bool { return v.Name == name })
}

// Find returns an earlier version of name.
func Find(tx store.Tx, name string, number uint64) (Version, error) {
	stored := tx.In(store.Versions).Bucket(versionKey(name, number))
	if stored == nil {
		return Version{}, api.CodeNotFound.Errorf("%s has no version %d: see `postern history %[1]s`", name, number)
	}
	return decodeFiled(stored.Get(aboutField), func(v Version) bool { return v.Name == name && v.Number == number })
}

// Select returns up to limit current versions that s matches, by name.
func Select(tx store.Tx, s names.Selector, limit int) ([]Version, error) {
	base, wildcard := s.Split()
	if wildcard {
		return scanHeads(tx, base+"/\x00", limit)
	}
	head, err := Head(tx, base)
	if errors.Is(err, NotFoundError(base)) {
		return nil, nil
	}
	return []Version{head}, err
}

// List returns the current versions at and below prefix, by name.
func List(tx store.Tx, prefix string) ([]Version, error) {
	var itself []Version
	var err error
	if prefix != "" {
		if itself, err = Select(tx, names.Selector(prefix), 1); err != nil {
			return nil, err
		}
		prefix += "/"
	}
	below, err := scanHeads(tx, prefix, -1)
	slices.SortFunc(below, func(a, b Version) int { return cmp.Compare(a.Name, b.Name) })
	return append(itself, below...), err
}

// Names returns the visible names that are set, folder by folder. It decodes no row, and so is far quicker than List.
func Names(tx store.Tx, visible func(name string) bool) (found []string) {
	cursor := tx.In(store.Heads).Cursor()
	for key, _ := cursor.First(); key != nil; key, _ = cursor.Next() {
		folder, last, _ := bytes.Cut(key, []byte{0})
		if name := string(folder) + string(last); visible(name) {
			found = append(found, name)
		}
	}
	return found
}

// Holds reports whether List would find anything, at the cost of one row.
func Holds(tx store.Tx, prefix string) bool {
	_, missing := Head(tx, prefix)
	below, _ := scanHeads(tx, prefix+"/", 1)
	return missing == nil || len(below) > 0
}

// IsFolder reports whether name is no secret, but has some below it.
func IsFolder(tx store.Tx, name string) bool {
	_, missing := Head(tx, name)
	return missing != nil && Holds(tx, name)
}

// WasUsed reports whether a secret has ever been directly in folder.
func WasUsed(tx store.Tx, folder string) bool {
	for range EverIn(tx, folder) {
		return true
	}
	return false
}

// EverIn yields the names that have ever been directly in folder.
func EverIn(tx store.Tx, folder string) iter.Seq[string] {
	return func(yield func(string) bool) {
		prefix, cursor := []byte(folder+"/"), tx.In(store.Versions).Cursor()
		for key, _ := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); {
			name, _, _ := bytes.Cut(key[len(prefix):], []byte{0})
			segment, _, deeper := bytes.Cut(name, []byte("/"))
			past := byte('/' + 1)
			if !deeper {
				if !yield(folder + "/" + string(name)) {
					return
				}
				past = 1
			}
			key, _ = cursor.Seek(slices.Concat(prefix, segment, []byte{past}))
		}
	}
}

func scanHeads(tx store.Tx, keyPrefix string, limit int) ([]Version, error) {
	var found []Version
	prefix, cursor := []byte(keyPrefix), tx.In(store.Heads).Cursor()
	for key, data := cursor.Seek(prefix); key != nil && bytes.HasPrefix(key, prefix) && len(found) != limit; key, data = cursor.Next() {
		version, err := decodeFiled(data, func(v Version) bool { return bytes.Equal(headKey(v.Name), key) })
		if err != nil {
			return nil, err
		}
		found = append(found, version)
	}
	return found, nil
}

// History returns every version of name with its fate, oldest first.
func History(tx store.Tx, name string) ([]Version, error) {
	var history []Version
	versions, prefix := tx.In(store.Versions), []byte(name+"\x00")
	cursor := versions.Cursor()
	for key, _ := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, _ = cursor.Next() {
		version, err := Find(tx, name, wire.Number(key[len(prefix):]))
		if err != nil {
			return nil, err
		}
		version.Fate = FateOf(tx, name, version.Number)
		history = append(history, version)
	}
	if history == nil {
		return nil, notFound(name)
	}
	// The history that a move has brought was taken back with it.
	var moved api.Fate
	for i, v := range slices.Backward(history) {
		if !v.Origin.OrZero().Earlier {
			moved = v.Fate
		} else if moved.TakenBackAt != 0 {
			history[i].State, history[i].TakenBackAt = moved.State, moved.TakenBackAt
		}
	}
	return history, nil
}

// Newest returns the last version of name that was stored, with its fate. Its Number is 0 if there is none.
func Newest(tx store.Tx, name string) (v Version, err error) {
	if number := lastNumber(tx, name); number != 0 {
		v, err = Find(tx, name, number)
		v.Fate = FateOf(tx, name, number)
	}
	return v, err
}

// lastNumber is the newest version of name, removed or not, or else 0.
func lastNumber(tx store.Tx, name string) uint64 {
	cursor := tx.In(store.Versions).Cursor()
	key, _ := cursor.Seek([]byte(name + "\x01"))
	if key == nil {
		key, _ = cursor.Last()
	} else {
		key, _ = cursor.Prev()
	}
	number, found := bytes.CutPrefix(key, []byte(name+"\x00"))
	if !found {
		return 0
	}
	return wire.Number(number)
}
