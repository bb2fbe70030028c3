package hashes

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
)

const (
	// SHA2SaltSize is the length of caching_sha2_password's salt, which holds no $ and no zero byte.
	SHA2SaltSize = 20
	// Rounds are written in thousands. No deadline can interrupt them, so a server may ask for only so many.
	sha2Thousands     = 5
	mostSHA2Thousands = 1000
	sha2HeadSize      = len("$A$005$")
)

// MySQLSHA2 is for caching_sha2_password.
func MySQLSHA2(password, salt []byte) string {
	return fmt.Sprintf("$A$%03X$%s%s", sha2Thousands, salt, shaCrypt(password, salt, sha2Thousands*1000))
}

// MatchesMySQLSHA2 reports whether stored is a hash of password.
func MatchesMySQLSHA2(stored string, password []byte) bool {
	if len(stored) < sha2HeadSize+SHA2SaltSize || stored[:3] != "$A$" {
		return false
	}
	thousands, err := strconv.ParseUint(stored[3:6], 16, 16)
	if err != nil || thousands > mostSHA2Thousands {
		return false
	}
	salt, digest := stored[sha2HeadSize:][:SHA2SaltSize], stored[sha2HeadSize+SHA2SaltSize:]
	return shaCrypt(password, []byte(salt), int(thousands)*1000) == digest
}

// shaCrypt is crypt(3)'s method $5$, without its limit on the salt's length.
func shaCrypt(password, salt []byte, rounds int) string {
	sum := func(parts ...[]byte) []byte {
		h := sha256.New()
		for _, part := range parts {
			h.Write(part)
		}
		return h.Sum(nil)
	}
	stretch := func(digest []byte, size int) []byte { return bytes.Repeat(digest, size/len(digest)+1)[:size] }

	alternate := sum(password, salt, password)
	start := [][]byte{password, salt, stretch(alternate, len(password))}
	for bits := len(password); bits > 0; bits >>= 1 {
		if bits&1 == 1 {
			start = append(start, alternate)
		} else {
			start = append(start, password)
		}
	}
	digest := [sha256.Size]byte(sum(start...))
	p := stretch(sum(slices.Repeat([][]byte{password}, len(password))...), len(password))
	s := stretch(sum(bytes.Repeat(salt, 16+int(digest[0]))), len(salt))

	var block []byte
	for round := range rounds {
		first, last := digest[:], p
		if round%2 == 1 {
			first, last = last, first
		}
		block = append(block[:0], first...)
		if round%3 != 0 {
			block = append(block, s...)
		}
		if round%7 != 0 {
			block = append(block, p...)
		}
		block = append(block, last...)
		digest = sha256.Sum256(block)
	}
	return encodeForCrypt(digest)
}

func encodeForCrypt(digest [sha256.Size]byte) string {
	const alphabet = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	var text []byte
	put := func(high, middle, low byte, digits int) {
		bits := int(high)<<16 | int(middle)<<8 | int(low)
		for range digits {
			text = append(text, alphabet[bits&63])
			bits >>= 6
		}
	}
	for group := range 10 {
		first := group * 21
		put(digest[first%30], digest[(first+10)%30], digest[(first+20)%30], 4)
	}
	put(0, digest[31], digest[30], 3)
	return string(text)
}
