// Package hashes makes the forms in which database servers store a password,
// so that no statement has to carry the password itself.
package hashes

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"fmt"

	"filippo.io/edwards25519"
)

// SCRAM is PostgreSQL's verifier (RFC 5803), for a password that SASLprep leaves as it is.
func SCRAM(password, salt []byte) (string, error) {
	const rounds = 4096 // the server's default
	salted, err := pbkdf2.Key(sha256.New, string(password), salt, rounds, sha256.Size)
	if err != nil {
		return "", err
	}
	defer clear(salted)
	key := func(label string) []byte {
		mac := hmac.New(sha256.New, salted)
		mac.Write([]byte(label))
		return mac.Sum(nil)
	}
	storedKey := sha256.Sum256(key("Client Key"))
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("SCRAM-SHA-256$%d:%s$%s:%s",
		rounds, encode(salt), encode(storedKey[:]), encode(key("Server Key"))), nil
}

// Redis is what ACL SETUSER takes after a # or a !.
func Redis(password []byte) string {
	digest := sha256.Sum256(password)
	return hex.EncodeToString(digest[:])
}

// MySQLNative is for mysql_native_password.
func MySQLNative(password []byte) string {
	once := sha1.Sum(password)
	return fmt.Sprintf("*%X", sha1.Sum(once[:]))
}

// MariaDBEd25519 is for MariaDB's ed25519: a public key whose seed is the password, whatever its length.
func MariaDBEd25519(password []byte) string {
	digest := sha512.Sum512(password)
	scalar, _ := edwards25519.NewScalar().SetBytesWithClamping(digest[:32]) // it fails only for another length
	return base64.RawStdEncoding.EncodeToString(new(edwards25519.Point).ScalarBaseMult(scalar).Bytes())
}
