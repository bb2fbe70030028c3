package daemon

import (
	"postern/internal/api"
	"postern/internal/hub"
	"postern/internal/hub/audit"
	"postern/internal/secret"
)

// keys is how this member is unlocked, which depends on whether it can write the audit row itself.
type keys interface {
	unlock(c caller, phrase api.Plain) error
	// unlockAtBoot takes ownership of master.
	unlockAtBoot(master secret.Value) error
}

func (d *daemon) keysOf(h *hub.Hub) keys {
	if h == nil {
		return standbyKeys{d}
	}
	return activeKeys{h}
}

type activeKeys struct{ hub *hub.Hub }

func (k activeKeys) unlock(c caller, phrase api.Plain) error {
	_, err := k.hub.Unlock(c, phrase)
	return err
}

func (k activeKeys) unlockAtBoot(master secret.Value) error { return k.hub.UnlockAtBoot(master) }

type standbyKeys struct{ *daemon }

func (k standbyKeys) unlock(c caller, phrase api.Plain) error {
	return k.administer(c, "unlock", func() error { return k.cluster.Keys.Unlock(phrase.Value) })
}

func (k standbyKeys) unlockAtBoot(master secret.Value) error {
	return k.authorise(k.itself(), "unlock", func(a audit.Act) error {
		err := k.cluster.Keys.UnlockAtBoot(master)
		if err == nil {
			a.Detail = "by the boot key"
			k.record(a.Row)
		}
		return err
	})
}

// itself is the caller for what this member does unasked.
func (d *daemon) itself() caller {
	c := hub.Itself()
	if d.cluster.Several() {
		c.Hub = d.cluster.Name()
	}
	return c
}
