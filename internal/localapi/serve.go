package localapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"postern/internal/fastjson"
)

// maxRequest leaves room for the largest import in base64.
const maxRequest = 128 << 20

// ContentType is that of every answer.
const ContentType = "application/x-ndjson"

// Handle serves a call.
func Handle[Request, Result any](mux *http.ServeMux, call Call[Request, Result],
	serve func(Caller, Request) (Result, error),
) {
	HandleSlow(mux, call, func(_ context.Context, caller Caller, request Request) (Result, error) {
		return serve(caller, request)
	})
}

// HandleSlow is Handle for a call that should stop if its caller leaves.
func HandleSlow[Request, Result any](mux *http.ServeMux, call Call[Request, Result],
	serve func(context.Context, Caller, Request) (Result, error),
) {
	serveOne := func(ctx context.Context, caller Caller, request Request, emit func(Result) error) error {
		result, err := serve(ctx, caller, request)
		if err != nil {
			return err
		}
		return emit(result)
	}
	handle(mux, string(call), false, serveOne)
}

// HandleStream serves a stream. Its context ends when the caller leaves.
func HandleStream[Request, Result any](mux *http.ServeMux, stream Stream[Request, Result],
	serve func(context.Context, Caller, Request, func(Result) error) error,
) {
	handle(mux, string(stream), true, serve)
}

// A request or result that holds plaintext is cleared once it has been used.
func clearIfSecret(message any) {
	if holder, ok := message.(interface{ Clear() }); ok {
		holder.Clear()
	}
}

func handle[Request, Result any](mux *http.ServeMux, name string, flush bool,
	serve func(context.Context, Caller, Request, func(Result) error) error,
) {
	mux.HandleFunc("POST /v1/"+name, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", ContentType)
		started := false
		var request Request
		caller, err := CallerOf(r.Context())
		if err == nil {
			err = decode(r, &request)
		}
		if err == nil {
			defer clearIfSecret(request)
			err = serve(r.Context(), caller, request, func(result Result) error {
				defer clearIfSecret(result)
				started = true
				if err := fastjson.WriteLine(w, line[Result]{Result: &result}); err != nil || !flush {
					return err
				}
				return http.NewResponseController(w).Flush()
			})
		}
		if err != nil {
			Fail(w, err, started)
		}
	})
}

// Fail ends an answer with err. started is whether it has results already.
func Fail(w http.ResponseWriter, err error, started bool) {
	if t, ok := w.(*errorCatcher); ok {
		t.started, t.err = started, err
		return
	}
	if !started {
		w.Header().Set("Content-Type", ContentType)
		w.WriteHeader(http.StatusBadRequest)
	}
	_ = fastjson.WriteLine(w, errorLine(err)) // the caller has gone
}

func decode(r *http.Request, into any) error {
	body, err := ReadRequest(r)
	if err != nil {
		return err
	}
	if _, buffered := r.Body.(bufferedBody); !buffered {
		defer clear(body)
	}
	_, takesString := into.(*string)
	switch text := bytes.TrimSpace(body); {
	case len(text) == 0:
		return malformed("it is empty; a call that takes nothing takes {}")
	case takesString && string(text) == "null": // a script's missing field must not become "", which can mean all
		return malformed("it is null, and this call takes a string")
	}
	if err := fastjson.UnmarshalStrict(body, into); err != nil { // strict, or a misspelt dry_run would make a real change
		return malformed(fastjson.Explain(err))
	}
	return nil
}

func malformed(why string) error {
	return &Error{Code: Invalid, Err: errors.New("malformed request: " + why)}
}

// Serve runs until ctx ends, and then lets calls in progress answer.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	return ServeAdmitted(ctx, listener, func(Caller) error { return nil }, handler)
}

// ServeAdmitted is Serve for a socket that strangers can open. A caller that
// admit refuses has its call fail unread, and loses its connection.
func ServeAdmitted(ctx context.Context, listener net.Listener, admit func(Caller) error, handler http.Handler) error {
	g := &gate{admit: admit, refused: map[net.Conn]*time.Timer{}}
	return Run(ctx, listener, &http.Server{
		Handler: g.guard(handler), ReadHeaderTimeout: 10 * time.Second, ConnContext: g.connected, ConnState: g.changed,
	})
}

// Run is Serve for a server that names its callers in another way.
func Run(ctx context.Context, listener net.Listener, server *http.Server) error {
	server.BaseContext = func(net.Listener) context.Context { return ctx }
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serve %s: %w", listener.Addr(), err)
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_ = server.Shutdown(grace)
	_ = server.Close()
	return nil
}
