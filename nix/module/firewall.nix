# The node's own table keeps strangers out, but cannot let the hub past another
# table's drop. These rules do that in the NixOS firewall.
{
  config,
  lib,
  pkgs,
  ...
}:
let
  inherit (import ./common.nix { inherit config lib pkgs; }) portOf;
  inherit (config.services.postern) hub node;

  port = toString (portOf node.settings.listen);
  opens = node.enable && node.openFirewall && node.settings.mode == "listen";
  isV6 = lib.hasInfix ":";
  sources = lib.filter (source: config.networking.enableIPv6 || !isV6 source) (
    lib.concatMap (
      source: if source == "any" then [ "0.0.0.0/0" "::/0" ] else [ source ]
    ) node.settings.hub_addresses
  );

  # Each back end refuses, or ignores, the other's option.
  rulesIf = applies: rule: lib.mkIf (opens && applies) (lib.concatMapStringsSep "\n" rule sources);
  nftables = config.networking.nftables.enable;
in
{
  networking.firewall = {
    allowedTCPPorts = lib.mkIf (hub.enable && hub.openFirewall) [ (portOf hub.settings.listen) ];
    extraInputRules = rulesIf nftables (
      source: "${if isV6 source then "ip6" else "ip"} saddr ${source} tcp dport ${port} accept"
    );
    extraCommands = rulesIf (!nftables) (
      source:
      "${if isV6 source then "ip6tables" else "iptables"} -w -A nixos-fw -s ${source} -p tcp --dport ${port} -j nixos-fw-accept"
    );
  };
}
