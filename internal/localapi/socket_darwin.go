package localapi

import (
	"errors"
	"net"
)

// identify refuses everyone, since macOS has only the client.
func identify(net.Conn) (Caller, error) {
	return Caller{}, errors.New("this API is served only on Linux")
}

// withSocketAddress calls use with the address of the socket at path.
func withSocketAddress[T any](path string, use func(address string) (T, error)) (T, error) {
	return use(path)
}
