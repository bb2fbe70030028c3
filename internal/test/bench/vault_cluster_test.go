//go:build bench

package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"postern/internal/test/testfleet"
	"postern/internal/test/testserver"
)

type vaultTuning struct {
	name, setting string
	// heartbeat is raft's timeout under that setting.
	heartbeat time.Duration
}

var (
	defaultVault  = vaultTuning{"default", "", 5 * time.Second}
	quickestVault = vaultTuning{"performance_multiplier = 1", "performance_multiplier = 1", time.Second}
)

// vaultFailovers times faults in three clusters side by side, since each spends its time waiting.
func vaultFailovers(t *testing.T, tuning vaultTuning, each int, fault func(*vaultServer) (repair func())) (took samples) {
	var mu sync.Mutex
	var lanes sync.WaitGroup
	for range 3 {
		lanes.Go(func() {
			t.Run(tuning.name, func(t *testing.T) {
				servers := startVaultCluster(t, tuning.setting)
				for left := each; left > 0; left-- {
					// The first timeout of a server that has just started is longer, which would count against Vault.
					time.Sleep(6 * tuning.heartbeat)
					var repair func()
					lost, one := servers.untilNextWrite(func(v *vaultServer) { repair = fault(v) })
					mu.Lock()
					took = append(took, one)
					mu.Unlock()
					if repair(); left > 1 {
						servers.startAgain(lost)
					}
				}
			})
		})
	}
	if lanes.Wait(); len(took) == 0 {
		t.Skip("no failover of Vault was timed")
	}
	return took
}

// vaultCluster is three servers on raft.
type vaultCluster []*vaultServer

func startVaultCluster(t *testing.T, tuning string) (servers vaultCluster) {
	certificate := testserver.NewCertificate(t, time.Now().Add(24*time.Hour))
	for range 3 {
		// Autopilot only decides how soon a new server gets its vote, and has no part in a failover.
		v := newVault(t, certificate, tuning+"\nautopilot_reconcile_interval = \"1s\"\nautopilot_update_interval = \"1s\"")
		v.launch()
		servers = append(servers, v)
	}
	first := servers[0]
	first.setUp()
	first.insist("sys/storage/raft/autopilot/configuration", `{"server_stabilization_time": "1s"}`)
	join, err := json.Marshal(map[string]string{
		"leader_api_addr": first.url, "leader_ca_cert": certificate.CA, "leader_tls_servername": testserver.CertificateName,
	})
	testfleet.Must(t, err)
	for _, v := range servers[1:] {
		v.unsealKey, v.token = first.unsealKey, first.token
		v.insist("sys/storage/raft/join", string(join))
		v.unseal()
	}
	servers.awaitAll()
	return servers
}

// awaitAll waits until each server has a vote, and a new write.
func (servers vaultCluster) awaitAll() {
	active := servers.active()
	active.insist("kv/data/app", `{"data": {"password": "ready"}}`)
	written := active.standing().Applied
	for _, v := range servers {
		testfleet.Eventually(v.t, func() error {
			var answer struct {
				Data struct {
					Config struct{ Servers []struct{ Voter bool } }
				}
			}
			err := active.call("sys/storage/raft/configuration", "", &answer)
			members := answer.Data.Config.Servers
			if len(members) != len(servers) || slices.Contains(members, struct{ Voter bool }{false}) {
				err = errors.Join(err, fmt.Errorf("the voters are %v", members))
			}
			if v.standing().Applied < written {
				err = errors.Join(err, fmt.Errorf("%s is behind", v.url))
			}
			return err
		})
	}
}

// standing is what a server says of itself, without asking another.
type standing struct {
	Active  bool   `json:"is_self"`
	Applied uint64 `json:"raft_applied_index"`
}

func (v *vaultServer) standing() (own standing) {
	_ = v.call("sys/leader", "", &own) // one that does not answer is neither active nor current
	return own
}

func (servers vaultCluster) active() (active *vaultServer) {
	testfleet.Eventually(servers[0].t, func() error {
		for _, active = range servers {
			if active.standing().Active {
				return nil
			}
		}
		return errors.New("no server is active")
	})
	return active
}

// untilNextWrite times a fault of the active server, until one of the others has stored a value.
// It waits for that one to be active, since a standby with a request in hand is slow to take over.
func (servers vaultCluster) untilNextWrite(fault func(active *vaultServer)) (lost *vaultServer, took time.Duration) {
	lost = servers.active()
	others := slices.DeleteFunc(slices.Clone(servers), func(v *vaultServer) bool { return v == lost })
	return lost, timed(func() {
		fault(lost)
		others.active().insist("kv/data/app", `{"data": {"password": "next"}}`)
	})
}

func (v *vaultServer) kill() {
	testfleet.Must(v.t, v.process.Kill())
	_, _ = v.process.Wait() // it was killed
}

func (servers vaultCluster) startAgain(v *vaultServer) {
	v.launch()
	v.unseal()
	servers.awaitAll()
}
