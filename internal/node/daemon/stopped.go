package daemon

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"

	"postern/internal/durable"
	"postern/internal/node/config"
	"postern/internal/node/identity"
	"postern/internal/node/ledger"
)

// forgetValues forgets every value of a node that has lost its identity. Its files
// are left over, or deleted where on_remove said so. It is safe to repeat.
func forgetValues(state *durable.Dir, log *slog.Logger) error {
	if !ledger.Exists(state) {
		return nil
	}
	l, err := ledger.Open(ledger.Options{Disk: durable.OS{}, State: state, Log: log})
	if err != nil {
		return err
	}
	revokeErr := l.Revoke()
	_, surveyErr := l.Survey(ledger.SurveyOptions{Deletes: true})
	return errors.Join(revokeErr, surveyErr, sweepAndClose(l))
}

// sweepAndClose deletes from the disk what the ledger has forgotten, and closes it.
func sweepAndClose(l *ledger.Ledger) error {
	_, err := l.Finish()
	return errors.Join(err, l.Sweep(nil), l.Close())
}

// PruneStopped is the Prune call, for a node that is stopped or revoked.
func PruneStopped(cfg *config.Node, request ledger.PruneRequest) (pruned ledger.Pruned, err error) {
	if _, err := os.Stat(cfg.StateDir); errors.Is(err, fs.ErrNotExist) {
		return pruned, identity.ErrNotEnrolled
	}
	state, err := durable.OpenState(durable.OS{}, cfg.StateDir)
	if err != nil {
		return pruned, err
	}
	defer state.Close()
	if err := state.Lock(); err != nil {
		return pruned, err
	}
	id, err := identity.Load(state)
	if err == nil {
		defer id.Close()
	} else if !errors.Is(err, identity.ErrNotEnrolled) {
		return pruned, err
	}
	l, err := ledger.Open(ledger.Options{
		Disk: durable.OS{}, State: state, Identity: id, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return pruned, err
	}
	end := sweepAndClose
	defer func() { err = errors.Join(err, end(l)) }()
	var options ledger.SurveyOptions
	if id == nil {
		err = l.Revoke()
	} else {
		_, err = l.Finish()
	}
	if err == nil && id != nil {
		if request.DryRun {
			l.Freeze() // the config may be half edited, and following it forgets values
			end = (*ledger.Ledger).Close
		}
		options.Targets = cfg.Targets
		err = l.Follow(cfg)
	}
	if err != nil {
		return pruned, err
	}
	survey, err := l.Survey(options)
	if err != nil {
		return pruned, err
	}
	return l.Prune(survey.Leftovers, request)
}
