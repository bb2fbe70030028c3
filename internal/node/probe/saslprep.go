package probe

import (
	"crypto/sha256"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/xdg-go/stringprep"
	"golang.org/x/text/secure/precis"
	"golang.org/x/text/unicode/norm"
)

// saslPrep gives the bytes that PostgreSQL hashes for SCRAM. Unlike RFC 4013, it looks
// for forbidden characters before it normalises, and takes a password that has one as it is.
func saslPrep(password string) string {
	if !utf8.ValidString(password) {
		return password
	}
	mapped := strings.Map(mapForSASL, password)
	if mapped == "" || strings.ContainsFunc(mapped, forbiddenInSASL) || mixesDirections(mapped) {
		return password
	}
	return norm.NFKC.String(mapped)
}

func mapForSASL(r rune) rune {
	const todoSoftHyphen = 0x1806 // in RFC 3454's table B.1, but not in the library's
	_, ignored := stringprep.TableB1.Map(r)
	switch {
	case stringprep.TableC1_2.Contains(r):
		return ' '
	case ignored, r == todoSoftHyphen:
		return -1
	default:
		return r
	}
}

func forbiddenInSASL(r rune) bool {
	return slices.ContainsFunc(stringprep.SASLprep.Prohibits, func(set stringprep.Set) bool { return set.Contains(r) })
}

// mixesDirections reports whether text has right-to-left letters, and is not right-to-left throughout.
func mixesDirections(text string) bool {
	rightToLeft, leftToRight := stringprep.TableD1.Contains, stringprep.TableD2.Contains
	if !strings.ContainsFunc(text, rightToLeft) {
		return false
	}
	first, _ := utf8.DecodeRuneInString(text)
	last, _ := utf8.DecodeLastRuneInString(text)
	return strings.ContainsFunc(text, leftToRight) || !rightToLeft(first) || !rightToLeft(last)
}

// passwordForSCRAM is what to give pgconn, so that it hashes saslPrep(password).
//
// pgconn normalises by other rules, except a password that holds a control character. SCRAM
// uses the password only as an HMAC key, which is hashed if it is longer than a block and
// then padded with zeros. So one more zero byte stops pgconn's normalising, and leaves the key the same.
func passwordForSCRAM(password string) (string, error) {
	key := saslPrep(password)
	altered, err := precis.OpaqueString.String(key)
	switch {
	case err != nil, altered == key, strings.ContainsFunc(key, stringprep.TableA1.Contains):
		return key, nil // pgconn leaves these alone
	case len(key) < sha256.BlockSize:
		return key + "\x00", nil
	case len(key) > sha256.BlockSize:
		digest := sha256.Sum256([]byte(key))
		return string(digest[:]) + "\x00", nil
	default:
		return "", unmeasured("the driver would alter this password: choose one of another length")
	}
}
