package localapi

import "errors"

// ErrLogin means that the other machine refused the SSH login. Trying again at once may get the caller banned.
var ErrLogin = errors.New("cannot log in")
