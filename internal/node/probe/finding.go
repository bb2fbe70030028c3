package probe

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"postern/internal/wire"
)

// finding is a verdict and its reason, which never quotes the server. It is returned as an error.
type finding struct {
	verdict wire.Verdict
	reason  string
	penalty wire.Penalty
}

func (f finding) Error() string { return f.reason }

func down(reason string) finding       { return finding{wire.Down, reason, ""} }
func rejected(reason string) finding   { return finding{wire.Rejected, reason, wire.PenaltyHost} }
func unmeasured(reason string) finding { return finding{wire.Unmeasured, reason, ""} }

func (f finding) withCode(code string) finding {
	return finding{f.verdict, f.reason + " (" + code + ")", f.penalty}
}

// againstAccount marks a refusal that counts towards locking the user.
func (f finding) againstAccount() finding {
	f.penalty = wire.PenaltyAccount
	return f
}

// What the database protocols have in common.
var (
	errBadLogin    = rejected("the server refused the user or password").againstAccount()
	errNoPassword  = rejected("the server wants a password, and the check has none").againstAccount()
	errForbidden   = rejected("the user lacks a permission")
	errNoDatabase  = down("the database does not exist")
	errFull        = down("the server has too many connections")
	errNotReady    = down("the server is starting or stopping")
	errServer      = down("the server answered with an error")
	errProtocol    = down("the answer does not follow the protocol")
	errCleartext   = unmeasured(`the server asks for a cleartext password without TLS: set tls = "on"`)
	errUnsupported = unmeasured("the server asks for a way to log in that checks do not support")
)

// explain turns any error into a finding, without using its text.
func (a *attempt) explain(ctx context.Context, err error) finding {
	found, ok := errors.AsType[finding](err)
	switch {
	case ok && found.verdict == wire.Rejected:
		return found
	case a.Kind != wire.MySQL && a.conn != nil && a.conn.greetedAsMySQL():
		a.penalty = a.unfinishedHandshake()
		return unmeasured(`the server is MySQL or MariaDB: set kind = "mysql"`)
	case a.conn != nil && a.conn.greetedAsSSH():
		a.penalty = wire.PenaltyHost
		return unmeasured(`the server is SSH: set kind = "tcp", without TLS`)
	case cutShort(ctx):
		return unmeasured("the attempt was cancelled")
	case ok:
		return found
	}
	if found, ok := a.explainTLS(err); ok {
		return found
	}
	if a.conn == nil {
		return explainDial(err)
	}
	if cause := a.conn.failure.Load(); cause != nil {
		err = *cause
	}
	switch {
	case errors.Is(err, errTooMuch):
		return errTooMuch
	case localFault(err) != "":
		return unmeasured(localFault(err))
	case isTimeout(err) && a.tls == tlsImplied && a.certExpiry.Load() == 0:
		// A Redis without TLS does not answer a handshake, so it looks the same as one that hangs.
		return down(wire.NoAnswer + `: if the server has no TLS, set tls = "off"`)
	case isTimeout(err):
		return down(wire.NoAnswer)
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return down("the server closed the connection")
	default:
		return errProtocol
	}
}

func explainDial(err error) finding {
	switch {
	case localFault(err) != "":
		return unmeasured(localFault(err))
	case errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, syscall.ECONNRESET):
		return down("connection refused")
	case errors.Is(err, syscall.ENOENT):
		return down("the socket does not exist")
	case errors.Is(err, syscall.EHOSTUNREACH), errors.Is(err, syscall.EHOSTDOWN):
		return down("the host is unreachable")
	case isTimeout(err): // which includes a socket whose queue is full
		return down("no connection in time")
	default:
		return unmeasured("the node could not make a connection")
	}
}

// cutShort reports whether ctx has ended. It reads the clock too, since a dial can notice the deadline before ctx does.
func cutShort(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && !time.Now().Before(deadline)
}

func isTimeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}

// localFault is the reason if err is the node's own fault, and otherwise empty.
func localFault(err error) string {
	switch errno, _ := errors.AsType[syscall.Errno](err); errno {
	case syscall.EMFILE, syscall.ENFILE:
		return "the node is out of file descriptors"
	case syscall.ENOMEM, syscall.ENOBUFS:
		return "the node is out of memory"
	case syscall.EADDRNOTAVAIL, syscall.EADDRINUSE:
		return "the node has no local address or port to connect from"
	case syscall.ENETUNREACH, syscall.ENETDOWN, syscall.EAFNOSUPPORT:
		return "the node has no route to the address"
	case syscall.EACCES, syscall.EPERM:
		return "the node is not permitted to connect: see the socket's mode, the firewall and the sandbox"
	default:
		return ""
	}
}
