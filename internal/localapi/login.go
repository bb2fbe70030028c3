package localapi

import "errors"

// ErrLogin is in the error of a dial that the other machine turned away. To try again at once may get the caller banned.
var ErrLogin = errors.New("cannot log in")
