package render

import (
	"fmt"
	"maps"
	"slices"
	"unicode"
	"unicode/utf8"

	"postern/internal/secret"
)

// encodeJSON does without encoding/json, whose strings and pooled buffers
// cannot be cleared.
func encodeJSON(values secret.Set) (secret.Value, error) {
	var out buffer
	before := "{\n  "
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value := values[key].Expose()
		if !utf8.Valid(value) {
			clear(out)
			return secret.Value{}, fmt.Errorf("%s: the json format cannot hold bytes that are not UTF-8; use another format, such as raw or directory", key)
		}
		out.add([]byte(before + `"` + key + `": `)...)
		out.addQuoted(value)
		before = ",\n  "
	}
	out.add('\n', '}', '\n')
	return secret.New(out), nil
}

// buffer clears the storage that it outgrows.
type buffer []byte

func (b *buffer) add(text ...byte) {
	if old := *b; len(old)+len(text) > cap(old) {
		*b = append(make(buffer, 0, 2*len(old)+len(text)), old...)
		clear(old)
	}
	*b = append(*b, text...)
}

// addQuoted adds UTF-8 text as a string that means the same in JSON, YAML and
// TOML. YAML is the fussiest: it folds or refuses several characters beyond ASCII.
func (b *buffer) addQuoted(text []byte) {
	b.add('"')
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == '"' || r == '\\':
			b.add('\\', text[0])
		case r == '\n':
			b.add('\\', 'n')
		case unicode.IsControl(r) || r == 0x2028 || r == 0x2029 || r == 0xFEFF || r == 0xFFFE || r == 0xFFFF:
			const hex = "0123456789abcdef"
			b.add('\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
		default:
			b.add(text[:size]...)
		}
		text = text[size:]
	}
	b.add('"')
}
