package localapi

import (
	"encoding/json"
	"errors"
)

// Invalid is the code of a request that can never succeed as it is. A service defines its other codes.
const Invalid = "invalid"

// Error is how a handler gives an error a code. It may be wrapped.
type Error struct {
	Code string
	Err  error
	// Detail, if set, goes to the caller as JSON.
	Detail any
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// ServiceError is an error that the service answered with. A failure to reach the service is not one.
type ServiceError struct {
	Message string
	// Code and Detail are those of the handler's [Error], if it returned one.
	Code   string
	Detail json.RawMessage
}

func (e ServiceError) Error() string { return e.Message }

type (
	unreachedError struct{ error }
	lostError      struct{ error }
)

func (e unreachedError) Unwrap() error { return e.error }
func (e lostError) Unwrap() error      { return e.error }

// IsUnreached reports whether the call was never sent, because there was no connection.
func IsUnreached(err error) bool { return errors.As(err, new(unreachedError)) }

// IsLost reports whether the call got no answer, although it may have been carried out.
func IsLost(err error) bool { return errors.As(err, new(lostError)) }

// Explain returns the code and the detail of err, on either side of the socket.
func Explain(err error) (code string, detail json.RawMessage) {
	if coded, ok := errors.AsType[*Error](err); ok {
		if coded.Detail != nil {
			detail, _ = json.Marshal(coded.Detail) // without it, the error still stands
		}
		return coded.Code, detail
	}
	answer, _ := errors.AsType[ServiceError](err)
	return answer.Code, answer.Detail
}

func errorLine(err error) line[None] {
	code, detail := Explain(err)
	return line[None]{Error: err.Error(), Code: code, Detail: detail}
}
