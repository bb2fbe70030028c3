package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/durable"
	"postern/internal/hub"
	hubconfig "postern/internal/hub/config"
	"postern/internal/hub/nodeserver"
	"postern/internal/localapi"
	"postern/internal/names"
	"postern/internal/seal"
	"postern/internal/secret"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

// throng is a real hub in this process, with more nodes than could run as
// processes. They enrol and send signed beats, and write no files.
type throng struct {
	*hub.Hub
	t *testing.T
}

// member is a node of a throng.
type member struct {
	name string
	// targets are named for the prefix that each selects.
	targets []string
	// state is what its first target reports, if not current. A silent node never beats.
	state        wire.TargetState
	silent, held bool

	key  wire.SigningKey
	pins wire.HubKeys
}

func newThrong(t *testing.T, settings string, members []member) throng {
	files := testfleet.NewHub(t)
	files.Configure(settings)
	cfg, configErr := hubconfig.Load(files.ConfigPath)
	dir, dirErr := durable.OpenState(durable.OS{}, files.StateDir)
	testfleet.Must(t, configErr, dirErr)
	storage, err := hub.OpenStorage(dir)
	testfleet.Must(t, err)
	h, err := hub.Open(storage, cfg, slog.New(slog.DiscardHandler))
	testfleet.Must(t, err)
	t.Cleanup(func() { testfleet.Must(t, h.Close(), storage.Close(), dir.Close()) })
	plain := func(text string) api.Plain { return api.Plain{Value: secret.New([]byte(text))} }
	_, err = h.Init(hub.Itself(), plain(testfleet.Passphrase))
	testfleet.Must(t, err)
	values := api.Values{}
	for _, m := range members {
		for _, prefix := range m.targets {
			values[prefix+"/KEY"] = plain("value")
		}
	}
	_, err = h.Set(t.Context(), hub.Itself(), api.SetRequest{Values: values})
	testfleet.Must(t, err)

	crowd := throng{h, t}
	for _, step := range []func(*member) error{crowd.enrol, crowd.report} {
		var workers sync.WaitGroup
		for some := range slices.Chunk(members, 1+len(members)/32) {
			workers.Go(func() {
				for i := range some {
					if err := step(&some[i]); err != nil {
						t.Errorf("%s: %v", some[i].name, err)
						return
					}
				}
			})
		}
		workers.Wait()
	}
	return crowd
}

// ui starts the dashboard on a socket that serves only the overview.
func (h throng) ui() testfleet.UI {
	socket, mux := filepath.Join(h.t.TempDir(), "admin.sock"), http.NewServeMux()
	localapi.Handle(mux, api.GetOverview, h.Overview)
	listener, err := localapi.Listen(h.t.Context(), socket)
	testfleet.Must(h.t, err)
	served := make(chan error)
	go func() { served <- localapi.Serve(h.t.Context(), listener, mux) }()
	h.t.Cleanup(func() { testfleet.Must(h.t, <-served) })
	return testfleet.StartUI(h.t, nil, "--socket", socket)
}

func (h throng) enrol(m *member) error {
	invited, err := h.Invite(hub.Itself(), api.InviteRequest{Name: m.name, Grants: m.targets, Life: time.Hour, RequireApproval: m.held})
	token, tokenErr := wire.ParseToken(invited.Token)
	sealing, sealingErr := seal.NewIdentity()
	if err := errors.Join(err, tokenErr, sealingErr); err != nil {
		return err
	}
	m.key = wire.NewSigningKey()
	request, err := wire.Enrollment{Invite: token.Key.Public(), Keys: wire.NodeKeys{Signing: m.key.Public(), Sealing: sealing.Recipient()}}.Sign(token.Key, m.key)
	answer, enrolErr := h.Enroll(request)
	enrolled, answerErr := wire.OpenEnrolled(answer, token.Hub.Approval, request)
	m.pins = wire.HubKeys{Certificate: token.Hub.Certificate, Transport: token.Hub.Transport, Approval: token.Hub.Approval, Sealing: enrolled.Sealing}
	return errors.Join(err, enrolErr, answerErr)
}

// report asks for m's values, and says that it has taken them.
func (h throng) report(m *member) error {
	if m.silent {
		return nil
	}
	id, beat := wire.IDOf(m.key.Public()), wire.Beat{Run: "run", Hub: m.pins, Host: wire.Host{Name: m.name}}
	var sequence wire.Sequence
	send := func() (nodeserver.Answer, error) {
		body, _ := json.Marshal(beat) // it holds nothing that can fail
		claim := wire.Sign(m.key, wire.BeatRoute, id, sequence.Next(time.Now()), body)
		ctx, sent := context.WithCancel(h.t.Context())
		defer sent()
		return h.Process(ctx, nodeserver.Arrival{Claim: claim, Body: bytes.NewReader(body), Length: int64(len(body))})
	}
	for _, prefix := range m.targets {
		beat.Targets = append(beat.Targets, wire.TargetReport{Name: prefix, Selectors: []names.Selector{names.Selector(prefix + "/*")}, State: wire.Waiting})
	}
	signed, err := send()
	if err != nil || m.held {
		return err
	}
	answer, err := wire.OpenAnswer(signed.Body, m.pins.Approval, id, m.key.Public())
	if err != nil {
		return err
	}
	beat.Targets = slices.Clone(beat.Targets)
	for i, push := range answer.Reply.Pushes {
		beat.Targets[i].Offered, beat.Targets[i].Written, beat.Targets[i].State = push.Stamp, push.Stamp, wire.Current
	}
	beat.Targets[0].State = cmp.Or(m.state, wire.Current)
	_, err = send()
	return err
}
