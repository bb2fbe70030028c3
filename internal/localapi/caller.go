package localapi

import "context"

// Caller is the process at the other end of the socket.
type Caller struct {
	UID int
	// Groups are the primary and the supplementary ones.
	Groups []int
	// Name is the user's, or the UID if that has none.
	Name string
	// Hub is the member on which the call was made, if there are several.
	Hub string
	// Remote replaces Groups if the call was made on another machine, where group numbers mean other things.
	Remote *Remote
}

// Remote is what another machine says of one of its users.
type Remote struct {
	// Owner says that the user is root, or the service's own user.
	Owner  bool     `json:"owner,omitempty"`
	Groups []string `json:"groups,omitempty"`
}

type callerKey struct{}

// CallerOf returns the caller of the request with this context.
func CallerOf(ctx context.Context) (Caller, error) {
	return ctx.Value(callerKey{}).(func() (Caller, error))()
}

// WithCaller is for a request that is handled in the name of caller.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, func() (Caller, error) { return caller, nil })
}
