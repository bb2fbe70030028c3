package api

import (
	"encoding/json"
	"fmt"

	"postern/internal/localapi"
)

// Code says what kind of failure an error is, so that nobody need read its text.
// The hub's own trouble, such as a full disk, has none.
type Code string

// The codes.
const (
	// CodeUninitialised is a hub that has no vault yet.
	CodeUninitialised Code = "uninitialised"
	// CodeLocked is a hub that must be unlocked first.
	CodeLocked Code = "locked"
	// CodeUnconfirmed is a restored hub that must be confirmed first.
	CodeUnconfirmed Code = "unconfirmed"
	// CodeForbidden is a caller who may not do this, or gave the wrong passphrase.
	CodeForbidden Code = "forbidden"
	// CodeNotFound is a secret, version, node, target, check or rollout that does not exist.
	CodeNotFound Code = "not-found"
	// CodeInvalid is a request that can never succeed as it is.
	CodeInvalid Code = localapi.Invalid
	// CodeConflict is a request that the present state rules out.
	CodeConflict Code = "conflict"
	// CodeUnverified is values that a check did not pass. See [TrialsOf].
	CodeUnverified Code = "unverified"
	// CodeUnavailable is a node that did not answer.
	CodeUnavailable Code = "unavailable"
	// CodeNoMajority is a call that was not carried out, since no hub is active.
	CodeNoMajority Code = "no-majority"
	// CodeOutcomeUnknown is a change that may or may not have been made: the active hub was lost meanwhile.
	CodeOutcomeUnknown Code = "outcome-unknown"
	// CodeInterrupted is a call that a stopping hub did not begin, or a stream that the hub ended. Try again.
	CodeInterrupted Code = "interrupted"
)

// Errors that both the hub and the commands give.
var (
	ErrUninitialised = CodeUninitialised.Errorf("the hub has no vault yet: run `postern init`")
	ErrLocked        = CodeLocked.Errorf("the hub is locked: run `postern unlock`")
)

// Errorf is fmt.Errorf for an error with this code.
func (c Code) Errorf(format string, args ...any) error { return c.Wrap(fmt.Errorf(format, args...)) }

// Wrap gives err this code, and leaves its text alone. Nil stays nil.
func (c Code) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return &localapi.Error{Code: string(c), Err: err}
}

// CodeOf returns the code of err, or "" if it has none.
func CodeOf(err error) Code {
	code, _ := localapi.Explain(err)
	return Code(code)
}

// Unverified is the error of a change that was not stored because of these trials.
func Unverified(why error, trials []Trial) error {
	return &localapi.Error{Code: string(CodeUnverified), Err: why, Detail: trials}
}

// TrialsOf undoes [Unverified]. It returns nil for any other error.
func TrialsOf(err error) (trials []Trial) {
	code, detail := localapi.Explain(err)
	if Code(code) != CodeUnverified || json.Unmarshal(detail, &trials) != nil {
		return nil
	}
	return trials
}
