package daemon

import (
	"context"
	"errors"

	"postern/internal/hub"
	"postern/internal/service"
)

// openHub loads the state for a term as the active member.
func (d *daemon) openHub() (*hub.Hub, error) {
	return hub.Open(d.storage, d.started, d.log)
}

// serveTerm has h do the work of the active member until ctx ends, and closes it.
func (d *daemon) serveTerm(ctx context.Context, h *hub.Hub, vacate func()) error {
	err := service.RunTasks(ctx, append(h.Tasks(),
		func(ctx context.Context) error { return d.port.Reach(ctx, h) },
		func(ctx context.Context) error {
			<-ctx.Done()
			vacate()
			return nil
		},
	)...)
	return errors.Join(err, h.Close())
}
