package daemon

import (
	"context"
	"net/http"
	"path/filepath"
	"time"

	"postern/internal/backoff"
	"postern/internal/localapi"
	"postern/internal/node"
	"postern/internal/node/apply"
	"postern/internal/node/config"
	"postern/internal/node/ledger"
)

// The calls of `exec` and `plan`. Their answers hold values only as they were sealed
// to the node, so a caller needs the node's key as well as its socket.
const (
	// GetInForce gives the record of the named target's files.
	GetInForce  localapi.Call[string, *ledger.Record] = "in-force"
	GetSnapshot localapi.Call[none, Snapshot]         = "snapshot"
)

// Snapshot is the running node, as a plan starts from it.
type Snapshot struct {
	apply.Snapshot
	// ConfigPath is absolute.
	ConfigPath string `json:"config_path"`
	Unapplied
}

// catchUpTime is how long after its start a dialling node may make a program wait for the hub.
const catchUpTime = 2 * time.Second

// inForce first lets a node that has just started hear what was withdrawn while it was stopped.
func (d *daemon) inForce(ctx context.Context, _ localapi.Caller, target string) (*ledger.Record, error) {
	l, dials := d.instance.Load(), d.config.Load().Mode == config.Dial
	for dials && l.agent.Contact() == (node.Contact{}) && time.Since(l.started) < catchUpTime {
		if !backoff.Sleep(ctx, 5*time.Millisecond, nil) {
			return nil, ctx.Err()
		}
	}
	select {
	case <-l.agent.Revoked:
		return nil, ErrRevoked
	default:
		return l.files.InForce(target)
	}
}

func (d *daemon) serveInspection(mux *http.ServeMux) {
	localapi.HandleSlow(mux, GetInForce, d.inForce)
	localapi.HandleSlow(mux, GetSnapshot, func(ctx context.Context, _ localapi.Caller, _ none) (Snapshot, error) {
		cfg := d.config.Load()
		path, err := filepath.Abs(cfg.Path)
		if err != nil {
			return Snapshot{}, err
		}
		files, err := d.instance.Load().files.Snapshot(ctx)
		return Snapshot{files, path, unappliedOf(cfg)}, err
	})
}
