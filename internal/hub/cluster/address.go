package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"postern/internal/api"
	"postern/internal/wire"
)

// maxAddresses bounds how many addresses of one hub are tried.
const maxAddresses = 6

// parseAddress takes host:port, with or without https://.
func parseAddress(text string) (string, error) {
	parsed, err := wire.ParseURL("https://" + strings.TrimPrefix(text, "https://"))
	if err != nil || !strings.HasPrefix(text, "https://") && !hasPort(text) {
		return "", api.CodeInvalid.Errorf("%.100q is not a hub's address: give a host and a port, such as hub2.example.com:7640", text)
	}
	u, _ := url.Parse(parsed) // ParseURL has
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443")), nil
}

func hasPort(address string) bool {
	_, port, _ := net.SplitHostPort(address) // without one, port is empty
	return port != ""
}

// ownAddresses is where this hub may be reached, the likeliest first. The other hub tries them with this one's key pinned.
func (c *Cluster) ownAddresses(given string) ([]string, error) {
	if given != "" {
		address, err := parseAddress(given)
		return []string{address}, err
	}
	self := c.config.Self()
	var addresses []string
	if address, err := parseAddress(self.URL); err == nil {
		addresses = append(addresses, address)
	}
	host, port, _ := net.SplitHostPort(self.Listen)
	if bound, err := netip.ParseAddr(host); err == nil && !bound.IsUnspecified() {
		return slices.Compact(append(addresses, self.Listen)), nil
	}
	if name, err := os.Hostname(); err == nil {
		addresses = append(addresses, net.JoinHostPort(name, port))
	}
	interfaces, _ := net.InterfaceAddrs() // a sandbox may forbid it
	for _, address := range interfaces {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			addresses = append(addresses, net.JoinHostPort(network.IP.String(), port))
		}
	}
	return addresses[:min(len(addresses), maxAddresses)], nil
}

// without drops the address of a URL that two hubs share, unless that leaves none. It can lead to either.
func without(addresses []string, sharedURL string) []string {
	shared, _ := parseAddress(sharedURL) // none matches nothing
	if rest := slices.DeleteFunc(slices.Clone(addresses), func(address string) bool { return address == shared }); len(rest) > 0 {
		return rest
	}
	return addresses
}

// reach returns the first of the addresses at which the hub with that key answers.
func (c *Cluster) reach(ctx context.Context, addresses []string, key wire.VerifyKey) (string, error) {
	var failures []error
	for _, text := range addresses[:min(len(addresses), maxAddresses+1)] {
		address, err := parseAddress(text)
		if err == nil {
			err = c.knock(ctx, address, key)
		}
		if err == nil {
			return address, nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", wire.Printable(text), err))
	}
	return "", cmp.Or(errors.Join(failures...), errors.New("it has no address"))
}

func (c *Cluster) knock(ctx context.Context, address string, key wire.VerifyKey) error {
	ctx, cancel := context.WithTimeout(ctx, greetingTime)
	defer cancel()
	conn, err := c.connect(ctx, address, key)
	if err == nil {
		_ = conn.Close()
	}
	return err
}
