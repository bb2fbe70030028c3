package vault

import (
	"bytes"

	"postern/internal/hub/store"
	"postern/internal/names"
)

// Sample is List with only one secret from each subfolder, in no order. It
// reads no other row, and stops at limit unless that is negative.
func Sample(tx store.Tx, prefix string, limit int) (found []Version, err error) {
	if prefix != "" {
		found, err = Select(tx, names.Selector(prefix), 1)
		prefix += "/"
	}
	cursor := tx.In(store.Heads).Cursor()
	for key, data := cursor.Seek([]byte(prefix)); err == nil && key != nil && bytes.HasPrefix(key, []byte(prefix)) && len(found) != limit; {
		var version Version
		version, err = decodeFiled(data, func(v Version) bool { return bytes.Equal(headKey(v.Name), key) })
		found = append(found, version)
		if subfolder, _, deeper := bytes.Cut(key[len(prefix):], []byte("/")); deeper {
			key, data = cursor.Seek(append([]byte(prefix+string(subfolder)), '/'+1))
		} else {
			key, data = cursor.Next()
		}
	}
	return found, err
}
