// Package textline reads a file of one line, such as a passphrase or a token,
// however an editor or a shell has saved it.
package textline

import (
	"bytes"

	"golang.org/x/text/encoding/unicode"
)

// Trim takes off a UTF-8 byte order mark and line endings. Spaces stay.
func Trim(saved []byte) []byte {
	return bytes.TrimRight(bytes.TrimPrefix(saved, []byte("\uFEFF")), "\r\n")
}

// FromUTF16 returns the line in UTF-8, if saved is valid UTF-16 with a byte order mark. Random bytes that happen to
// start with such a mark are not decoded, because that would lose some of them.
func FromUTF16(saved []byte) (line []byte, ok bool) {
	text, err := unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Bytes(saved)
	if err != nil || bytes.ContainsRune(text, '\uFFFD') {
		clear(text)
		return nil, false
	}
	return Trim(text), true
}
