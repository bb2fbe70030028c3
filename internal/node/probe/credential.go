package probe

import (
	"bytes"

	"postern/internal/wire"
)

// checkCredential refuses a credential that the protocol would alter or cut
// short. Sending it would test some other password.
func (a *attempt) checkCredential() error {
	user, password := a.credential.User.Expose(), a.credential.Password.Expose()
	for _, value := range a.credential.Headers {
		if !fitsHeader(value.Expose()) {
			return errUnfitForHeader
		}
	}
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
	case !fitsHeader(password):
		return errUnfitForHeader
	}
	return nil
}

var errUnfitForHeader = unmeasured(
	"the secret holds a line break, a control character or an outer space, which a header cannot carry")

func fitsHeader(value []byte) bool {
	return !bytes.ContainsFunc(value, isControl) && len(bytes.Trim(value, " ")) == len(value)
}

func isControl(r rune) bool { return r < ' ' || r == 0x7f }
