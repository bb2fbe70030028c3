package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"postern/internal/cli"
	"postern/internal/node/appliance"
	"postern/internal/node/config"
	"postern/internal/node/identity"
	"postern/internal/wire"
)

// enrolment is the result of `enroll`.
type enrolment struct {
	Name    string      `json:"name"`
	ID      wire.NodeID `json:"id"`
	Mode    config.Mode `json:"mode"`
	Changed bool        `json:"changed"`
}

// confirmEnrolled reports whether the node has a valid identity. If so, `enroll --if-needed` has no more to do.
// It takes no lock and needs no answer from the hub, so the node may be running and the hub down.
func (h *host) confirmEnrolled(
	ctx context.Context, starter config.Starter, hasTokenFile bool, tokenFile string,
) (enrolled bool, err error) {
	if _, err := os.Lstat(h.configPath); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	cfg, err := appliance.Chosen(h.configPath, config.LoadOutline)
	if err != nil {
		return false, err
	}
	details, err := identity.ReadDetails(cfg.StateDir)
	if errors.Is(err, identity.ErrNotEnrolled) {
		return false, nil
	}
	if err := cmp.Or(err, starter.Agrees(cfg)); err != nil {
		return false, err
	}
	if isDismissed(ctx, cfg, details) {
		cli.Say("The hub has revoked or removed %s, so this node must enrol again.", details.Name)
		return false, nil
	}
	// Stdin is read only on request: it may be the rest of a script, or an SSH session that never ends it.
	if hasTokenFile && (tokenFile != "-" || !cli.IsTerminal(os.Stdin)) {
		if err := checkSameHub(details, tokenFile); err != nil {
			return false, err
		}
	}
	if h.asJSON {
		return true, cli.JSON(enrolment{details.Name, details.ID, cfg.Mode, false})
	}
	cli.Say("Already enrolled as %s.", cmp.Or(details.Name, string(details.ID)))
	return true, nil
}

// isDismissed is true only if the hub says that it has revoked or removed the node.
func isDismissed(ctx context.Context, cfg *config.Node, details identity.Details) bool {
	dismissed, err := details.IsDismissed(ctx, cfg.StateDir, cfg.Routes(), cfg.HubURL)
	if err != nil {
		cli.Say("Could not ask the hub whether it still has this node: %v", err)
	}
	return dismissed
}

// checkSameHub fails if the token is from another hub than the node's.
func checkSameHub(details identity.Details, tokenFile string) error {
	text, _ := cli.ReadLine(tokenFile, "Token") // the file of a used token may have been deleted
	defer text.Clear()
	switch token, err := wire.ParseToken(string(text.Expose())); {
	case err != nil:
	case !details.IsOfHub(token):
		return fmt.Errorf("this node is enrolled with another hub than the token's (%s): "+
			"to move it, stop it and enrol without --if-needed", cmp.Or(details.Hub.URL, "one that polls it"))
	case wire.InviteID(token.Key.Public()) != details.Invite:
		cli.Say("The token was not used. To use it all the same, stop the node and enrol without --if-needed.")
	}
	return nil
}
