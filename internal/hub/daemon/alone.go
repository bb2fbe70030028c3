package daemon

import (
	"context"
	"errors"
	"net"

	"postern/internal/hub/relay"
)

// alone is the cluster of a hub that has no members.
type alone struct{}

func (alone) Roster() relay.Roster     { return relay.Roster{} }
func (alone) Changed() <-chan struct{} { return nil }
func (alone) Listener() net.Listener   { return alone{} }

func (alone) Dial(context.Context, string) (net.Conn, error) { return nil, errors.ErrUnsupported }

func (alone) Accept() (net.Conn, error) { return nil, net.ErrClosed }
func (alone) Close() error              { return nil }
func (alone) Addr() net.Addr            { return new(net.TCPAddr) }
