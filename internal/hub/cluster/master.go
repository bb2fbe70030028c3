package cluster

import (
	"io"
	"sync"
	"time"

	"postern/internal/hub/vault"
	"postern/internal/secret"
)

const masterSize = 32

// offerMaster hands a new master key to each member that proves the present one. Any other is locked once it hears of the change.
func (c *Cluster) offerMaster(master secret.Value) {
	var offers sync.WaitGroup
	for _, p := range c.peerStates() {
		if !p.up || p.report.Vault != vault.Unlocked {
			continue
		}
		offers.Go(func() {
			if err := c.sendMaster(p.record, master); err != nil {
				c.config.Log.Warn("cannot give a hub the new master key, so it will be locked", "hub", p.Name, "error", err)
			}
		})
	}
	offers.Wait()
}

func (c *Cluster) sendMaster(to record, master secret.Value) error {
	conn, err := c.dial(c.running, to, masterKind)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(greetingTime))
	if _, err := conn.Write(master.Expose()); err != nil {
		return err
	}
	return conn.Receive(new(bool))
}

func (c *Cluster) takeMaster(conn *Conn) {
	_ = conn.SetDeadline(time.Now().Add(greetingTime))
	master := make([]byte, masterSize)
	if _, err := io.ReadFull(conn, master); err != nil {
		clear(master)
		return
	}
	c.Keys.Expect(secret.New(master))
	_ = conn.Send(true) // the other hub logs a failure
}
