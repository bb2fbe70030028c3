// Package probe makes one attempt at one check: it connects, logs in, asks
// one question and hangs up. Start at Run.
//
// The package dials, and hands a driver the open connection, so that the
// allowlist, the time limit and the bound on what is read hold whatever the
// driver does. No error's text becomes a reason, because a server may echo the
// password in it.
package probe

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"sync/atomic"
	"time"

	"postern/internal/seal"
	"postern/internal/wire"
)

// Credential is what a check logs in with.
type Credential = seal.Credential

// Run makes one attempt on a new connection, within p's time limit. It is safe for concurrent
// use and logs nothing. The caller clears c. Attempts that are repeated go through a Guard.
func Run(ctx context.Context, p wire.Probe, c Credential, allow Allowlist) wire.Outcome {
	return run(ctx, p, c, allow, hostNetwork{})
}

// attempt is the state of one Run.
type attempt struct {
	wire.Probe
	credential Credential
	endpoint   endpoint
	deadline   time.Time
	work       Work // nil for a check

	conn       *boundedConn
	tls        tlsUse
	certExpiry atomic.Int64 // a wire.Millis; pgconn may do the TLS handshake on another goroutine
	certStart  atomic.Int64 // likewise
	remark     string       // the reason for an Up that does not prove the password

	client      tls.Certificate
	clientLeaf  *x509.Certificate // kept for its dates, even if client is not sent
	clientAsked atomic.Bool       // whether the server has asked for a client certificate

	// penalty is what the service counts against this host. It overrides the finding's.
	penalty    wire.Penalty
	retryAfter uint32
	// unanswered says that the credential was sent, and the server neither accepted nor refused it.
	unanswered bool
}

func run(ctx context.Context, p wire.Probe, c Credential, allow Allowlist, via network) wire.Outcome {
	return (&attempt{Probe: p, credential: c}).run(ctx, allow, via)
}

func (a *attempt) run(ctx context.Context, allow Allowlist, via network) wire.Outcome {
	if err := a.Check(); err != nil {
		return wire.Outcome{Verdict: wire.Unmeasured, Reason: "invalid rule: " + err.Error()}
	}
	if a.Kind == wire.TCP {
		a.credential = Credential{} // it is never sent, so it must not turn TLS on
	}
	start := time.Now()
	a.deadline = start.Add(time.Duration(a.TimeoutMS) * time.Millisecond)
	err := a.try(ctx, allow, via)

	result := finding{verdict: wire.Up, reason: a.remark}
	if err != nil {
		result = a.explain(ctx, err)
	}
	outcome := wire.Outcome{Verdict: result.verdict, Reason: result.reason, RetryAfter: a.retryAfter}
	outcome.Penalty = cmp.Or(a.penalty, result.penalty)
	outcome.CertStart, outcome.CertExpiry = wire.Millis(a.certStart.Load()), wire.Millis(a.certExpiry.Load())
	outcome.Unanswered = a.unanswered && result.verdict != wire.Rejected
	if leaf := a.clientLeaf; leaf != nil {
		outcome.ClientCertStart = wire.Millis(max(1, leaf.NotBefore.UnixMilli()))
		outcome.ClientCertExpiry = wire.MillisOf(leaf.NotAfter)
	}
	if result.verdict != wire.Unmeasured {
		outcome.LatencyUS = max(1, time.Since(start).Microseconds())
	}
	return outcome
}

func (a *attempt) try(ctx context.Context, allow Allowlist, via network) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := a.checkCredential(); err != nil {
		return err
	}
	if err := a.loadClientCertificate(); err != nil {
		return err
	}
	if err := a.connect(ctx, allow, via); err != nil {
		return err
	}
	hangUp := func() { _ = a.conn.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	defer func() {
		// A driver that panics on a malformed answer must not crash the node.
		if recover() != nil {
			err = errors.New("the driver panicked")
		}
	}()

	switch a.Kind {
	case wire.Postgres:
		return a.postgres()
	case wire.MySQL:
		return a.mysql()
	case wire.Redis:
		return a.redis()
	case wire.HTTP:
		return a.http()
	default:
		_, err := a.stream()
		return err
	}
}
