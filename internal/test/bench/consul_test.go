//go:build bench

package bench

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/test/testserver"
)

// startConsul starts one server that stores on disk, with no TLS and no access rules, and returns its address and a write.
func startConsul(t *testing.T) (address string, write func(value string)) {
	dir, address := t.TempDir(), testfleet.Address()
	host, port, _ := net.SplitHostPort(address)
	testfleet.WriteFile(t, dir+"/consul.hcl", fmt.Sprintf(`
		server = true
		bootstrap = true
		node_name = "peer"
		data_dir = "%[1]s/data"
		bind_addr = %[2]q
		client_addr = %[2]q
		disable_update_check = true
		ports { http = %[3]s, dns = -1, serf_wan = -1 }`, dir, host, port))
	daemon(t, testserver.Need(t, "consul", "conda-forge's consul"), "agent", "-config-file", dir+"/consul.hcl")
	put := func(value string) error {
		request, err := http.NewRequest(http.MethodPut, "http://"+address+"/v1/kv/password", strings.NewReader(value))
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("consul answers %s", response.Status)
		}
		return nil
	}
	testfleet.Eventually(t, func() error { return put("first") })
	return address, func(value string) {
		if err := put(value); err != nil {
			t.Error(err)
		}
	}
}

// The two take turns, so that both meet the same load of the host.
func TestPlainTextPush(t *testing.T) {
	address, write := startConsul(t)
	t.Setenv("CONSUL_HTTP_ADDR", address)
	plainFiles, _ := startVault(t).startAgentsWith(t, 1, "5m", `{{ key "password" }}`)
	hub := startHub(t, "")
	_, files := addNodes(t, hub, 1, config.Dial)
	var plain, sealed samples
	for range many(12) {
		plain = append(plain, deliveries(t, 5, changeGap, plainFiles, write)...)
		sealed = append(sealed, deliveries(t, 5, changeGap, files, setter(t, hub, "app/PASSWORD"))...)
	}
	figure("Consul: plain text to a template of Vault's agent", "%s", plain)
	figure("change to file in turns with that, dial", "%s", sealed)
}
