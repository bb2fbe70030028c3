package faults

import (
	"net/netip"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"postern/internal/durable"
	"postern/internal/node/config"
	"postern/internal/node/hubnames"
	"postern/internal/test/testfleet"
)

const vpsConfig = "[vps]\nenable = true\ntcp_ports = [8443]\nudp_ports = [51820]\n"

// emptyVarLib is for an isolated test. No config can move the firewall's files.
func emptyVarLib(t *testing.T) {
	testfleet.Must(t, unix.Mount("tmpfs", "/var/lib", "tmpfs", 0, "mode=755"))
}

// storeFirewall adds a VPS profile that admits the hub by its name, and that name's address.
func storeFirewall(t *testing.T, f fixture) {
	emptyVarLib(t)
	book := hubnames.Book{{Name: "hub.example.net", Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.7")}}}
	testfleet.Must(t, os.Mkdir("/var/lib/postern-hub-addresses", 0o755))
	testfleet.Must(t, hubnames.Store{"/var/lib/postern-hub-addresses"}.Write(book, durable.Private))
	node := testfleet.NewHub(t).NewNode("vps", config.Listen, "")
	node.Listen, node.HubAddresses = ":7641", `["hub.example.net", "198.51.100.0/24"]`
	node.Configure(vpsConfig)
	node.Run("units", "load-vps").OK()
	copyState(t, os.DirFS("/var/lib"), f.path("var-lib"))
}

func TestStoredFirewallOpens(t *testing.T) {
	if !isolated(t, "nft") {
		return
	}
	f := unpack(t, "testdata/state-2.zip")
	node := testfleet.NewHub(t).NewNode("vps", config.Listen, "a broken config")
	emptyVarLib(t)
	copyState(t, os.DirFS(f.path("var-lib")), "/var/lib")
	node.Run("units", "load-vps").Exits(1, "The last VPS profile that was loaded is in force")
	table := execute(t, "nft", "list", "table", "inet", "postern-vps")
	for _, want := range []string{"8443", "51820", "7641", "192.0.2.7", "198.51.100.0/24"} {
		if !strings.Contains(table, want) {
			t.Errorf("%s is not in:\n%s", want, table)
		}
	}
}
