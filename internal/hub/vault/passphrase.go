package vault

import (
	"bytes"
	"fmt"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"postern/internal/secret"
	"postern/internal/textline"
)

// Canonical returns a copy of phrase as a new vault takes it: UTF-8 in NFC, so
// that the keyboard and the editor make no difference. NFKC would make "²" a "2",
// and so weaken it. What is not text stays as it is.
func Canonical(phrase secret.Value) secret.Value {
	return inForm(norm.NFC, phrase)
}

func inForm(form norm.Form, phrase secret.Value) secret.Value {
	text := phrase.Expose()
	if line, ok := textline.FromUTF16(text); ok {
		defer clear(line)
		text = line
	}
	if !utf8.Valid(text) {
		return secret.New(bytes.Clone(text))
	}
	return secret.New(form.Append(nil, text...))
}

// spellings returns copies of phrase as a vault may have taken it, the canonical
// first. Those of earlier versions took the bytes that came: decomposed, or
// UTF-16 trimmed as if it were UTF-8.
func spellings(phrase secret.Value) (distinct []secret.Value) {
	for _, spelling := range []secret.Value{
		Canonical(phrase),
		secret.New(bytes.Clone(phrase.Expose())),
		secret.New(bytes.Clone(textline.Trim(phrase.Expose()))),
		inForm(norm.NFD, phrase),
	} {
		if slices.ContainsFunc(distinct, spelling.Equal) {
			spelling.Clear()
		} else {
			distinct = append(distinct, spelling)
		}
	}
	return distinct
}

// explainWrong names a likely cause that an editor does not show.
func explainWrong(canonical secret.Value) error {
	switch text := canonical.Expose(); {
	case !utf8.Valid(text) || slices.Contains(text, 0):
		return fmt.Errorf("%w, nor is it UTF-8 text: save the file as UTF-8", ErrWrongPassphrase)
	case len(bytes.TrimSpace(text)) < len(text):
		return fmt.Errorf("%w: the blank space at its start or end counts", ErrWrongPassphrase)
	}
	return ErrWrongPassphrase
}
