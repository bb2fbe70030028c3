package envfile

import (
	"bytes"
	"encoding/base64"
	"errors"
	"regexp"
)

// Padded base64 looks like "KEY=". Parsing it as a key would turn a secret into a name, and names are shown and
// logged.

var (
	errWrapped = errors.New(`this looks like the end of the base64 above; ` +
		`put that value in quotes, or write KEY="" for an empty one`)
	errSingle = errors.New("this looks like a single value in base64 or base32, and not KEY=value; " +
		"give it a name, store it with `postern set`, " + `or write KEY="" for an empty one`)

	doublePadding = []byte("==")

	base64Line = regexp.MustCompile(`^[A-Za-z0-9+/]{64}$`)
	// A name in a single case before a single "=" is likelier an empty variable.
	base64End = regexp.MustCompile(`^([[:alnum:]]+=|[[:alnum:]]*([a-z]\d*[A-Z]|[A-Z]\d*[a-z])[[:alnum:]]*)=$`)
	base32Key = regexp.MustCompile(`^([A-Z2-7]{10,}|[a-z2-7]{10,})={3,6}$|^[A-Z]*[2-7][A-Z2-7]{22,}=$`)

	// wordBreak is where a word would start, in a name that has no "_" there.
	wordBreak = regexp.MustCompile(`^([a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z]|[A-Z]{2}[a-z])`)
)

// endsBase64 reports whether line is the padded end of base64 that was wrapped, as
// by `openssl rand -base64 64`.
func endsBase64(above, line []byte) bool {
	above, line = bytes.TrimSuffix(bytes.TrimSuffix(above, lf), []byte("\r")), bytes.TrimSpace(line)
	above = above[max(len(above)-64, 0):]
	isHex := len(bytes.Trim(above, "0123456789abcdefABCDEF")) == 0
	return len(line)%4 == 0 && base64End.Match(line) && base64Line.Match(above) && !isHex
}

// isSingleValue reports whether line starts with an encoded key where a name
// should be. Among other entries, it must also be unlike a name.
func isSingleValue(line []byte, isAlone bool) bool {
	word := trimLeft(line)
	if end := bytes.IndexAny(word, " \t\r\n"); end >= 0 {
		word = word[:end]
	}
	switch {
	case bytes.HasSuffix(word, doublePadding) && isBase64(word):
		return true
	case len(word) < 8 || !bytes.HasSuffix(word, []byte("=")):
		return false
	case len(word)%8 == 0 && base32Key.Match(word):
		return true
	case !hasBothCases(word) || !isBase64(word):
		return false
	default:
		return isAlone || !isMadeOfWords(word)
	}
}

// startsWithKey reports whether an entry is an encoded key with more text after it, as in a list of keys with their uses.
// A value that starts with "=" is rare, and a name rarely looks random.
func startsWithKey(key string, value []byte) bool {
	if !bytes.HasPrefix(value, []byte("=")) {
		return false
	}
	word := append([]byte(key), doublePadding...)
	return hasBothCases(word) && isBase64(word) && !isMadeOfWords(word)
}

func hasBothCases(word []byte) bool {
	return bytes.ContainsAny(word, "abcdefghijklmnopqrstuvwxyz") && bytes.ContainsAny(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")
}

// isBase64 is strict about the last character, which rules out most names.
func isBase64(word []byte) bool {
	encoding := base64.StdEncoding
	if bytes.ContainsAny(word, "-_") {
		encoding = base64.URLEncoding
	}
	decoded := make([]byte, len(word))
	defer clear(decoded)
	_, err := encoding.Strict().Decode(decoded, word)
	return err == nil
}

// isMadeOfWords tells smtpRelayPasswords from random text, which changes case
// at every other character and has few vowels.
func isMadeOfWords(name []byte) bool {
	breaks, vowels := 0, 0
	for i := range name {
		if wordBreak.Match(name[i:min(i+3, len(name))]) {
			breaks++
		}
		if bytes.ContainsAny(name[i:i+1], "aeiouyAEIOUY") {
			vowels++
		}
	}
	most := len(name) / 4
	if len(name) < 16 { // one short word, as in awsS3KeyIds, weighs more
		most = len(name) / 3
	}
	return breaks <= most && breaks <= vowels
}
