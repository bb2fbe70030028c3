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
	keys, size := slices.Sorted(maps.Keys(values)), len("\n}\n")
	for _, key := range keys {
		value := values[key].Expose()
		if !utf8.Valid(value) {
			return secret.Value{}, fmt.Errorf("%s: the json format cannot hold bytes that are not UTF-8; "+
				"use another format, such as raw or directory", key)
		}
		size += len(",\n  \"\": ") + len(key) + quotedSize(value)
	}
	// Sized exactly, because growing would leave copies that nobody can clear.
	out := make([]byte, 0, size)
	before := "{\n  "
	for _, key := range keys {
		out = append(out, before+`"`+key+`": `...)
		out = appendQuoted(out, values[key].Expose())
		before = ",\n  "
	}
	return secret.New(append(out, "\n}\n"...)), nil
}

// needsCode reports whether r is written as \uXXXX. YAML is the strictest: it
// folds or refuses several characters beyond ASCII.
func needsCode(r rune) bool {
	return unicode.IsControl(r) || r == 0x2028 || r == 0x2029 || r == 0xFEFF || r == 0xFFFE || r == 0xFFFF
}

// quotedSize is how much [appendQuoted] appends.
func quotedSize(text []byte) int {
	total := len(`""`)
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == '"' || r == '\\' || r == '\n':
			total += len(`\n`)
		case needsCode(r):
			total += len(`\u0000`)
		default:
			total += size
		}
		text = text[size:]
	}
	return total
}

// appendQuoted appends UTF-8 text as a string that means the same in JSON, YAML and TOML.
func appendQuoted(out, text []byte) []byte {
	out = append(out, '"')
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == '"' || r == '\\':
			out = append(out, '\\', text[0])
		case r == '\n':
			out = append(out, '\\', 'n')
		case needsCode(r):
			const hex = "0123456789abcdef"
			out = append(out, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
		case size == 1:
			out = append(out, text[0])
		default:
			out = append(out, text[:size]...)
		}
		text = text[size:]
	}
	return append(out, '"')
}
