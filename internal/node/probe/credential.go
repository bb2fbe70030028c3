package probe

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"postern/internal/wire"
)

// checkCredential refuses a credential that the protocol would alter, or take
// in part for something else. Sending it would test some other password.
func (a *attempt) checkCredential() error {
	user, password := a.credential.User.Expose(), a.credential.Password.Expose()
	switch {
	case a.Kind == wire.Postgres || a.Kind == wire.MySQL:
		if bytes.IndexByte(user, 0) >= 0 || bytes.IndexByte(password, 0) >= 0 {
			return unmeasured("the credential holds a zero byte, which the protocol cannot carry")
		}
	case a.Kind != wire.HTTP:
	case a.httpAuth() == wire.AuthBasic:
		if bytes.IndexByte(user, ':') >= 0 {
			return unmeasured("the user holds a colon, which basic authentication cannot carry")
		}
	case bytes.ContainsFunc(password, isControl) || len(bytes.Trim(password, " ")) != len(password):
		return unmeasured("the secret holds a line break, a control character or an outer space, which a header cannot carry")
	}
	return nil
}

func isControl(r rune) bool { return r < ' ' || r == 0x7f }

// foldForSCRAM makes up for pgconn, which normalises a password to NFC where
// PostgreSQL uses NFKC, and so fails to log in with a letter such as µ or º.
// PostgreSQL leaves a password alone if it holds a character that SASLprep
// forbids or does not know, which here is approximated.
func foldForSCRAM(password string) string {
	folded := norm.NFKC.String(password)
	if !utf8.ValidString(password) || strings.ContainsFunc(folded, func(r rune) bool { return r > 0xffff || !unicode.IsGraphic(r) }) {
		return password
	}
	return folded
}
