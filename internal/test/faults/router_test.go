package faults

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"postern/internal/test/testfleet"
)

// router joins machines through TUN devices, and carries each packet itself. So it can
// delay, lose or block them on any route, also on a kernel that has no netem.
type router struct {
	t *testing.T

	mu      sync.Mutex
	devices map[netip.Addr]*os.File
	blocked map[route]bool
	poor    map[route]poorLink
	counts  map[route]packetCounts
}

// route is one direction between two machines.
type route struct{ from, to netip.Addr }

type poorLink struct {
	delay time.Duration
	// loss is the share of packets that never arrive.
	loss float64
}

type packetCounts struct{ passed, dropped int }

// machine is a host with one address, on a router.
type machine struct {
	host
	ip netip.Addr
}

func newRouter(t *testing.T) *router {
	return &router{
		t: t, devices: map[netip.Addr]*os.File{},
		blocked: map[route]bool{}, poor: map[route]poorLink{}, counts: map[route]packetCounts{},
	}
}

func (r *router) addMachine() machine {
	r.mu.Lock()
	number := len(r.devices) + 1
	r.mu.Unlock()
	m := machine{newHost(r.t), netip.AddrFrom4([4]byte{10, 77, byte(number / 256), byte(number)})}
	var device *os.File
	m.do(func() {
		device = openTUN(r.t, "uplink")
		execute(r.t, "sh", "-ec", fmt.Sprintf(
			"ip link set lo up; ip address add %s/16 dev uplink; ip link set uplink up txqueuelen %d", m.ip, queueLength))
	})
	r.mu.Lock()
	r.devices[m.ip] = device
	r.mu.Unlock()
	go r.carryFrom(device)
	return m
}

// queueLength is so many packets that a router which waits for a core loses none by accident.
const queueLength = 20_000

func openTUN(t *testing.T, name string) *os.File {
	descriptor, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	request, nameErr := unix.NewIfreq(name)
	testfleet.Must(t, err, nameErr)
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	testfleet.Must(t, unix.IoctlIfreq(descriptor, unix.TUNSETIFF, request))
	device := os.NewFile(uintptr(descriptor), name)
	t.Cleanup(func() { _ = device.Close() })
	return device
}

type delayedPacket struct {
	data []byte
	to   *os.File
	due  time.Time
}

// carryFrom ends when the device is closed.
func (r *router) carryFrom(device *os.File) {
	delayed := make(chan delayedPacket, queueLength)
	defer close(delayed)
	go func() {
		for packet := range delayed {
			time.Sleep(time.Until(packet.due))
			_, _ = packet.to.Write(packet.data) // if it fails, the packet is lost
		}
	}()
	buffer := make([]byte, 2048)
	for {
		length, err := device.Read(buffer)
		if err != nil {
			return
		}
		if isIPv4 := length >= 20 && buffer[0]>>4 == 4; !isIPv4 {
			continue
		}
		to, delay := r.admit(route{netip.AddrFrom4([4]byte(buffer[12:])), netip.AddrFrom4([4]byte(buffer[16:]))})
		switch {
		case to == nil:
		case delay == 0:
			_, _ = to.Write(buffer[:length])
		default:
			delayed <- delayedPacket{bytes.Clone(buffer[:length]), to, time.Now().Add(delay)}
		}
	}
}

// admit returns no device for a packet that is dropped.
func (r *router) admit(way route) (to *os.File, delay time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	counts, link := r.counts[way], r.poor[way]
	if r.blocked[way] || rand.Float64() < link.loss {
		counts.dropped++
	} else {
		counts.passed++
		to = r.devices[way.to]
	}
	r.counts[way] = counts
	return to, link.delay
}

// block drops all packets on the routes, and tells no sender.
func (r *router) block(routes ...route) { r.setBlocked(routes, true) }

func (r *router) unblock(routes ...route) { r.setBlocked(routes, false) }

func (r *router) setBlocked(routes []route, blocked bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, way := range routes {
		r.blocked[way] = blocked
	}
}

func (r *router) count(routes ...route) (total packetCounts) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, way := range routes {
		total.passed += r.counts[way].passed
		total.dropped += r.counts[way].dropped
	}
	return total
}

func (m machine) routesTo(others ...machine) (routes []route) {
	for _, other := range others {
		routes = append(routes, route{m.ip, other.ip})
	}
	return routes
}

func (m machine) routesFrom(others ...machine) (routes []route) {
	for _, other := range others {
		routes = append(routes, route{other.ip, m.ip})
	}
	return routes
}

func (m machine) routesWith(others ...machine) []route {
	return append(m.routesTo(others...), m.routesFrom(others...)...)
}
