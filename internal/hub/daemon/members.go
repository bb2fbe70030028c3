package daemon

import (
	"context"
	"net/http"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/hub"
	"postern/internal/hub/audit"
	"postern/internal/hub/cluster"
	"postern/internal/localapi"
)

// calmTime is how long a transfer waits for a moment with no command in progress.
const calmTime = time.Minute

// endingRoutes are the calls that can end the active hub's term.
func (d *daemon) endingRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	localapi.HandleSlow(mux, api.TransferHub, d.transfer)
	localapi.HandleSlow(mux, api.RemoveHub, d.remove)
	return mux
}

func (d *daemon) invite(h *hub.Hub, c caller, request api.HubInviteRequest) (invited api.HubInvited, err error) {
	err = h.Perform(c, "hub-invite", nil, func(a audit.Act) (err error) {
		invited.Token, invited.Expires, err = d.cluster.Invite(a, cluster.Invitation{
			Name: request.Name, OwnName: request.Own, OwnAddress: request.OwnAddress, TTL: request.Life,
		})
		return err
	})
	return invited, err
}

func (d *daemon) join(ctx context.Context, c caller, request api.HubJoinRequest) (api.Hubs, error) {
	err := d.authorise(c, "hub-join", func(audit.Act) error {
		_, err := d.cluster.Join(ctx, string(request.Token.Expose()), request.Address)
		return err
	})
	return d.hubs(), err
}

func (d *daemon) transfer(ctx context.Context, c caller, name string) (api.Hubs, error) {
	err := d.authorise(c, "hub-transfer", func(a audit.Act) error {
		return d.whenCalm(ctx, func() error {
			_, err := d.cluster.Transfer(ctx, a, name)
			return err
		})
	})
	return d.hubsAsked(c), err
}

func (d *daemon) remove(ctx context.Context, c caller, name string) (api.Hubs, error) {
	err := d.authorise(c, "hub-remove", func(a audit.Act) error {
		remove := func() error { return d.cluster.Remove(ctx, a, name) }
		if name == d.cluster.Name() {
			return d.whenCalm(ctx, remove)
		}
		return remove()
	})
	return d.hubsAsked(c), err
}

// whenCalm hands over while no command is in progress. A slow one holds up the hand-over, and not the other commands.
func (d *daemon) whenCalm(ctx context.Context, handOver func() error) error {
	if !d.cluster.Several() {
		return handOver()
	}
	h, _, leave := d.seat.Enter(ctx)
	if h != nil {
		_ = h.Checks.Save() // so that little is left for the end of the term, which reports a failure
	}
	leave()
	for began := time.Now(); time.Since(began) < calmTime; {
		brief, cancel := context.WithTimeout(ctx, time.Second)
		reopen, drained := d.router.Drain(brief)
		cancel()
		if drained {
			defer reopen()
			return handOver()
		}
		reopen()
		if !backoff.Sleep(ctx, time.Second, nil) {
			return ctx.Err()
		}
	}
	return api.CodeConflict.Errorf("a command, such as a backup, has been running for %s, and would fail: try again when it has ended", calmTime)
}

func (d *daemon) recoverAlone(ctx context.Context, c caller, request api.HubRecoverRequest) (api.Hubs, error) {
	err := d.authorise(c, "hub-recover", func(a audit.Act) error {
		if request.DryRun {
			return d.cluster.CheckRecover(ctx)
		}
		return d.cluster.Recover(ctx, a)
	})
	hubs := d.hubs()
	if request.DryRun {
		hubs.Stale = &api.Stale{AsOf: d.cluster.Status().LastContact.UTC(), Why: "it reaches no majority of the hubs"}
	}
	return hubs, err
}
