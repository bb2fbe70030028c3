package change

import (
	"postern/internal/api"
	"postern/internal/hub/vault"
)

// checkNotRetired refuses to put a password in force that a rotation has taken off its server.
func (c *Change) checkNotRetired() error {
	if c.Verified || c.Renames {
		return nil
	}
	for _, edited := range c.Result.Secrets {
		if edited.Effect != api.Changed && edited.Effect != api.Created || !vault.HasFates(c.Tx, edited.Name) {
			continue
		}
		head, _ := vault.Head(c.Tx, edited.Name) // not found has no value
		if twin := c.Keys.RetiredTwin(c.Tx, head); twin != 0 {
			return api.CodeConflict.Errorf("a rotation has retired this value of %s, version %d, so nothing was stored: "+
				"if the server accepts it again, pass --verify", c.Shown(edited.Name)[0], twin)
		}
	}
	return nil
}
