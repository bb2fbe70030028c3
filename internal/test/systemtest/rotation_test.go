//go:build system

package systemtest

import "testing"

// Under the shipped unit the commands are units of their own, which must get the value and give one back.
func TestRotationCommandsRunOutsideTheSandbox(t *testing.T) {
	f := newFleet(t)
	node := f.installed("web1")
	node.write("/etc/nginx/conf.d/vendor.conf", "server { listen 127.0.0.1:8099; if (-f /srv/keys/$http_key) { return 200; } return 401; }\n")
	node.write("/usr/local/sbin/vendor", `#!/bin/sh -e
value=$(cat); echo "stderr has $value" >&2; cd /srv/keys
case $1 in
add) test -e "$value"; touch "made-$POSTERN_TURN"; echo "made-$POSTERN_TURN" ;;
retire) rm -f "$value" ;;
esac
`)
	node.sh("chmod +x /usr/local/sbin/vendor; mkdir -m 755 /srv/keys; touch /srv/keys/first-key; systemctl restart nginx")
	f.seed("app/KEY", "first-key")
	node.follow(f.invite("web1"), "sudo postern-node enroll")
	node.sh(`sed -i '1i allow_checks = ["localhost"]' ` + nodeConfig)
	f.start(node, target("key", "/etc/app/key", "app/KEY", "")+`
[[rotation]]
name = "vendor"
add = ["/usr/local/sbin/vendor", "add"]
retire = ["/usr/local/sbin/vendor", "retire"]
makes_value = true
`)
	f.hub.write(hubConfig, `
[[check]]
name = "vendor"
kind = "http"
url = "http://127.0.0.1:8099/"
auth = "header"
header = "Key"
secret = "app/KEY"
from = ["web1"]

[[rotation]]
check = "vendor"
commands = "vendor"
keep_old = "0s"
`)
	f.hub.sh("postern reload; postern rotate vendor --wait")
	key := f.hub.sh("postern get app/KEY | grep made-")
	node.expect("ls /srv/keys; cat /etc/app/key", key+"\n"+key)
	node.expect("journalctl | grep -c -e first-key -e "+key+" || true", "0")
	node.isHealthy()
}
