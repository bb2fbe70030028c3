package wire

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"strings"
)

// encodeWord encodes bytes as one word that can be pasted. The checksum lets a bad paste get its own error.
func encodeWord(prefix string, body []byte) string {
	return prefix + base64.RawURLEncoding.EncodeToString(append(bytes.Clone(body), checksum(body)...))
}

func checksum(body []byte) []byte { return Integer(uint64(crc32.ChecksumIEEE(body)))[4:] }

// decodeWord ignores white space, which terminals add. Its errors say what the word is, and which command makes one.
func decodeWord(prefix, text, what, command string) ([]byte, error) {
	encoded, ok := strings.CutPrefix(strings.Join(strings.Fields(text), ""), prefix)
	if !ok {
		return nil, fmt.Errorf("this is not a %s: one starts with %q and comes from `%s`", what, prefix, command)
	}
	raw, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	end := len(raw) - crc32.Size
	if err != nil || end < 0 || !bytes.Equal(raw[end:], checksum(raw[:end])) {
		return nil, fmt.Errorf("the %s is damaged or cut short: copy all of it again", what)
	}
	return raw[:end], nil
}
