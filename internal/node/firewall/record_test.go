package firewall

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"postern/internal/durable"
	"postern/internal/node/config"
)

func TestARecordGivesBackItsProfile(t *testing.T) {
	r := record(filepath.Join(t.TempDir(), "state"))
	for _, cfg := range []*config.Node{
		{},
		{Appliance: config.Appliance{VPS: config.VPS{UDPPorts: []int{}}}}, // which is a word on UDP
		{Appliance: config.Appliance{VPS: config.VPS{TCPPorts: []int{443, 80}, UDPPorts: []int{51820}}}},
		{Mode: config.Listen, Listen: ":7641", HubNetworks: hubs},
		{Mode: config.Listen, Listen: "[2001:db8::9]:7642", HubNetworks: hubs},
	} {
		want := profileOf(cfg)
		if err := r.write(want); err != nil {
			t.Fatal(err)
		}
		if got, err := r.read(); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v, and want %+v", got, err, want)
		}
	}

	damage := `{"version": 1, "profile": {"tcp_ports": [80, "443"]}}`
	if err := os.WriteFile(filepath.Join(string(r), recordFile), []byte(damage), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := r.read(); !errors.Is(err, durable.ErrDamaged) || !reflect.DeepEqual(got, profile{}) {
		t.Errorf("a damaged record gave %+v, %v", got, err)
	}
	if err := r.remove(); err != nil {
		t.Fatal(err)
	}
	if _, err := r.read(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a removed record gave %v", err)
	}
}
