package daemon

import (
	"context"
	"net/http"
	"path/filepath"

	"postern/internal/localapi"
	"postern/internal/node/apply"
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

func (d *daemon) serveInspection(mux *http.ServeMux) {
	localapi.Handle(mux, GetInForce, func(_ localapi.Caller, target string) (*ledger.Record, error) {
		return d.instance.Load().files.InForce(target)
	})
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
