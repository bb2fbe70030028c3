package faults

import (
	"testing"

	"postern/internal/hub/api"
	"postern/internal/node/config"
	"postern/internal/secret"
	"postern/internal/testfleet"
	"postern/internal/wire"
)

var modes = []config.Mode{config.Dial, config.Listen}

func plain(value string) api.Plain { return api.Plain{Value: secret.New([]byte(value))} }

// set stores one value without the cost of a command.
func set(hub *testfleet.Hub, name, value string) error {
	_, err := api.Set.Do(hub.Context(), hub.API, api.SetRequest{Values: api.Values{name: plain(value)}})
	return err
}

// auditRows verifies the audit chain, and returns its length.
func auditRows(t *testing.T, hub *testfleet.Hub) int {
	t.Helper()
	head, err := api.VerifyAudit.Do(t.Context(), hub.API, wire.Digest{})
	testfleet.Must(t, err)
	return int(head.Rows)
}
