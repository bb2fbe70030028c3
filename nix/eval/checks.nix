# What the module must do and refuse, beyond nix/test.nix. nix/check.sh builds these.
{
  lib,
  pkgs,
  evaluate,
  nodes,
}:
let
  node = keys: { services.postern.node = { enable = true; } // keys; };
  hub = keys: { services.postern.hub = { enable = true; } // keys; };
  listener = keys: node { settings = { mode = "listen"; advertise = "https://web.example.net:7641"; } // keys; };
  polledBy = hub_addresses: listener { inherit hub_addresses; };
  vps = keys: node { settings.vps = { enable = true; } // keys; };
  nftables.networking.nftables.enable = true;
  firewalld.services.firewalld.enable = true;

  machine = imports: evaluate { inherit imports; };
  system = imports: (machine imports).system.build.toplevel;
  refused = imports: !(builtins.tryEval (system imports).drvPath).success;
  openings = imports: with (machine imports).networking.firewall; [ allowedTCPPorts (extraCommands + extraInputRules) ];
  openToAll = [ [ 7641 ] "" ];
  masks = config: unit: !(config.systemd.units.${unit}.enable or true);
  restartsHub =
    let
      triggers = settings: (machine [ (hub { inherit settings; }) ]).systemd.services.postern.restartTriggers;
    in
    settings: triggers settings != triggers { };

  busy.networking.firewall = {
    allowedTCPPorts = [ 80 ];
    allowedUDPPortRanges = [ { from = 60000; to = 60002; } ];
    interfaces.wg0.allowedTCPPorts = [ 5432 ];
    trustedInterfaces = [ "br-+" ];
  };
  sorted = lib.sort lib.lessThan;
  profileOf = imports: with (machine imports).services.postern.node.vpsTable; [
    (sorted tcp_ports)
    udp_ports
    trusted_interfaces
  ];

  flake = (import ../../flake.nix).outputs {
    self = { };
    nixpkgs = {
      inherit lib;
      legacyPackages.aarch64-linux = pkgs;
    };
  };

  both = [
    (hub {
      settings.heartbeat_url_file = "/run/keys/heartbeat";
      settings.webhook = [ { name = "ops"; url_file = "/run/keys/webhook"; } ];
      settings.check = [ { name = "web"; kind = "tcp"; address = "127.0.0.1:80"; from = [ "web" ]; } ];
      settings.audit_to = "journal";
      settings.alert_member_after = "10m";
      settings.grant = [ { to = [ "role=web" ]; prefixes = [ "app" "hosts/{node}" ]; } ];
    })
    {
      services.postern.hub.settings = {
        check = [ { name = "cache"; kind = "redis"; address = "127.0.0.1:6379"; secret = "app/CACHE"; from = [ "db1" ]; } ];
        rotation = [ { check = "cache"; admin_user = "rotator"; every = "30d"; window = "Sun 02:00-04:00 Europe/Berlin"; } ];
      };
    }
    { services.postern.hub.settings.grant = [ { to = [ "db1" ]; prefixes = [ "db" ]; } ]; }
    { services.postern.node.targets.own.secrets = [ "hosts/{node}/KEY" ]; }
    (listener {
      listen = "[::]:7651";
      hub_addresses = [ "192.0.2.7" "2001:db8::/64" ];
      proxy = "http://web@proxy.example.net:3128";
      proxy_password_file = "/run/keys/proxy";
      profile = "unprivileged";
      vps.enable = true;
    })
    busy
    {
      services.postern.node.targets.motd = {
        path = "/srv/100% \"odd\"/motd";
        format = "template";
        template = "{{ secret \"app/KEY\" }}\n";
        mode = "0640";
      };
    }
  ];
  inherit (nodes) web;
in
# Units
assert !web.systemd.services."postern-ready@".restartIfChanged;
assert with web.systemd.services.postern-tables; !restartIfChanged && wantedBy != [ ];
assert masks web "postern.service" && masks web "postern.socket" && !masks web "postern-tables.service";
assert masks nodes.hub "postern-tables.service";
assert (machine [ ]).systemd.units == { } && openings [ ] == [ [ ] "" ];
assert masks nodes.hub "postern-hub-addresses.timer";
assert lib.all (unit: lib.elem pkgs.getent (machine both).systemd.services.${unit}.path) [
  "postern"
  "postern-units"
  "postern-node"
  "postern-node-units"
];
assert restartsHub { heartbeat_url_file = "/run/keys/heartbeat"; } && !restartsHub { keep_versions = 5; };
assert !restartsHub { grant = [ { to = [ "web" ]; prefixes = [ "app" ]; } ]; };
assert lib.length (machine both).services.postern.hub.settings.grant == 2;
assert refused [ (hub { settings.grant = [ { to = "web"; prefixes = [ "app" ]; } ]; }) ];
assert nodes.hub.users.groups ? postern-admin;
assert !(machine [ (hub { createAdminGroup = false; }) ]).users.groups ? postern-admin;

# Nothing secret goes into the store, and no text into a rule.
assert !refused [ (node { }) (hub { }) ];
assert refused [ (node { tokenFile = ./default.nix; }) ];
assert refused [ (node { tokenFile = "${builtins.storeDir}/token"; }) ];
assert refused [ (node { settings.proxy_password_file = ./default.nix; }) ];
assert refused [ (node { settings.proxy = "http://web:plum@proxy.example.net:3128"; }) ];
assert refused [ (hub { settings.heartbeat_url_file = ./default.nix; }) ];
assert refused [ (polledBy [ "192.0.2.1; reboot" ]) ];
assert refused [ (vps { trusted_interfaces = [ "a; reboot" ]; }) ];
assert refused [ (node { settings.profile = "root"; }) ];
assert refused [ (node { settings.target = [ ]; }) ];
assert refused [ (hub { passphraseFile = ./default.nix; }) ];
assert refused [ (hub { settings.passphrase_file = "/root/passphrase"; }) ];
assert refused [ (hub { settings.webhook = [ { url_file = ./default.nix; } ]; }) ];
assert lib.all (name: lib.all (backend: openings [ backend (polledBy [ "192.0.2.7" name ]) ] == openToAll) [ { } nftables ])
  [ "hub.example.net" "cafe.de" "db" "1.2.3.4.de" "any" ];
assert refused [ (listener { hub_addresses = [ "hub.example.net" ]; firewall = "none"; }) ];

# Several hubs
assert openings [ nftables (hub { memberAddresses = [ "192.0.2.8" "2001:db8::/64" ]; }) ]
  == [ [ ] "ip saddr 192.0.2.8 tcp dport 7640 accept\nip6 saddr 2001:db8::/64 tcp dport 7640 accept" ];
assert openings [ (hub { memberAddresses = [ "192.0.2.8" ]; settings.listen = ":443"; }) ]
  == [ [ ] "iptables -w -A nixos-fw -s 192.0.2.8 -p tcp --dport 443 -j nixos-fw-accept" ];
assert openings [ (hub { memberAddresses = [ "192.0.2.8" ]; openFirewall = true; }) ] == [ [ 7640 ] "" ];
assert lib.all (text: refused [ (hub { memberAddresses = [ text ]; }) ]) [ "cafe.de" "192.0.2.8; reboot" ];
assert refused [ firewalld (hub { memberAddresses = [ "192.0.2.8" ]; }) ];

# firewalld
assert openings [ firewalld (polledBy [ "192.0.2.7" ]) ] == openToAll && !refused [ firewalld (polledBy [ "192.0.2.7" ]) ];
assert refused [ firewalld (listener { hub_addresses = [ "192.0.2.7" ]; firewall = "none"; }) ];
assert refused [ firewalld (hub { openFirewall = true; }) { networking.firewall.enable = false; } ];
assert refused [ firewalld (hub { openFirewall = true; }) { services.firewalld.settings.DefaultZone = "public"; } ];
assert refused [ firewalld (vps { }) ];

# The VPS profile
assert profileOf [ busy (vps { tcp_ports = [ 443 ]; }) ] == [ [ 80 443 5432 ] [ 60000 60001 60002 ] [ "br-*" ] ];
assert profileOf [ busy (vps { tcp_ports = [ 443 ]; }) { networking.firewall.enable = false; } ] == [ [ 443 ] null [ ] ];
assert with (machine [ (vps { udp_ports = [ 53 ]; trusted_interfaces = [ "br-*" ]; }) ]).networking.firewall;
  allowedUDPPorts == [ 53 ] && lib.elem "br-+" trustedInterfaces;
assert refused [ nftables (vps { }) { networking.firewall.extraInputRules = "udp dport 51820 accept"; } ];
{
  misspelt = system [ (node { settings.hook_timeuot = "1s"; }) ];
  rest = pkgs.runCommand "checks" { } ''
    mkdir $out
    ln -s ${flake.packages.aarch64-linux.default} $out/package
    ln -s ${system both} $out/both
    cp ${pkgs.writeText "rules.sh" (machine both).networking.firewall.extraCommands} $out/rules.sh
    cp ${pkgs.writeText "rules.nft" (machine (both ++ [ nftables ])).networking.firewall.extraInputRules} $out/rules.nft
  '';
}
