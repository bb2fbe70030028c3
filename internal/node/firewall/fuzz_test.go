package firewall

import (
	"slices"
	"testing"
	"testing/fstest"
)

func FuzzSSHPorts(f *testing.F) {
	f.Add("Port 2201\nListenAddress [::1]:2202\nInclude *\n", "0: 0:089C 0:0 0A 0:0 0:0 0 0 0 71 1\n")
	f.Add("Port 65536\nPort -1\nInclude / [\n", "0: 0: 0:0 0A")
	f.Fuzz(func(t *testing.T, config, sockets string) {
		root := fstest.MapFS{"etc/ssh/sshd_config": file(config), "proc/net/tcp": file(sockets)}
		if ports := sshPorts(root); !slices.Contains(ports, 22) || slices.Min(ports) < 0 || slices.Max(ports) > 65535 {
			t.Errorf("nft would refuse, or SSH be shut out by, %d", ports)
		}
	})
}
