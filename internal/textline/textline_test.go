package textline

import (
	"bytes"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// Were anything else lost in decoding, two passphrases would open one vault.
func FuzzFromUTF16(f *testing.F) {
	for _, saved := range []string{"\xff\xfea\x00\r\x00\n\x00", "\xfe\xff\x00a", "\xff\xfe\x00\xd8a\x00", "\xff\xfea", "\xff\xfe=\xd8\x00\xde", "plain", ""} {
		f.Add([]byte(saved))
	}
	f.Fuzz(func(t *testing.T, saved []byte) {
		line, ok := FromUTF16(saved)
		if !ok || len(saved) == 0 {
			if len(line) > 0 {
				t.Errorf("%q gives %q", saved, line)
			}
			return
		}
		order := map[byte]unicode.Endianness{0xff: unicode.LittleEndian, 0xfe: unicode.BigEndian}[saved[0]]
		encoding := unicode.UTF16(order, unicode.UseBOM)
		text, err := encoding.NewDecoder().Bytes(saved)
		again, _ := encoding.NewEncoder().Bytes(text)
		if err != nil || !utf8.Valid(line) || !bytes.Equal(line, Trim(text)) || len(text) > 0 && !bytes.Equal(again, saved) {
			t.Errorf("%q gives %q", saved, line)
		}
	})
}
