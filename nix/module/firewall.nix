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
  inherit (config.networking) firewall;

  # Older releases have neither option.
  backend = firewall.backend or (if config.networking.nftables.enable then "nftables" else "iptables");
  firewalld = config.services.firewalld or { enable = false; };

  opensHub = hub.enable && hub.openFirewall;
  opensNode = node.enable && node.openFirewall && node.settings.mode == "listen";
  port = portOf node.settings.listen;

  # A host name can look much like an address, as cafe.de does.
  isV4 = source: builtins.match "[0-9]{1,3}(\\.[0-9]{1,3}){3}(/[0-9]+)?" source != null;
  isV6 = source: builtins.match "[0-9A-Fa-f]*:[0-9A-Fa-f:]+(/[0-9]+)?" source != null;
  sources = node.settings.hub_addresses;

  # Otherwise the port is opened to everyone, and the node's own table keeps it to
  # the hub. A rule would look a host name up only once, before there is a network.
  namesSources = backend != "firewalld" && lib.all (source: isV4 source || isV6 source) sources;

  opensToMembers = hub.enable && !hub.openFirewall && hub.memberAddresses != [ ];

  # The ports that are opened to some sources only.
  from = port: map (source: { inherit source port; });
  admitted = lib.filter ({ source, ... }: config.networking.enableIPv6 || isV4 source) (
    lib.optionals (opensNode && namesSources) (from port sources)
    ++ lib.optionals opensToMembers (from (portOf hub.settings.listen) hub.memberAddresses)
  );

  # Each back end refuses, or ignores, the other's option.
  rulesFor = name: rule: lib.mkIf (admitted != [ ] && backend == name) (lib.concatMapStringsSep "\n" rule admitted);
in
{
  networking.firewall = {
    allowedTCPPorts =
      lib.optional opensHub (portOf hub.settings.listen) ++ lib.optional (opensNode && !namesSources) port;
    extraInputRules = rulesFor "nftables" (
      { source, port }: "${if isV4 source then "ip" else "ip6"} saddr ${source} tcp dport ${toString port} accept"
    );
    extraCommands = rulesFor "iptables" (
      { source, port }:
      "${if isV4 source then "iptables" else "ip6tables"} -w -A nixos-fw "
      + "-s ${source} -p tcp --dport ${toString port} -j nixos-fw-accept"
    );
  };

  assertions = [
    {
      assertion = lib.all (source: isV4 source || isV6 source) hub.memberAddresses;
      message = "services.postern.hub.memberAddresses takes addresses and CIDRs, and no host name.";
    }
    {
      assertion = opensToMembers -> backend != "firewalld";
      message = ''
        With firewalld, Postern cannot open the hub's port to memberAddresses alone. Remove that option, and
        set openFirewall = true, or open the port in services.firewalld.zones.
      '';
    }
    {
      assertion =
        opensNode && firewall.enable && !namesSources && !lib.elem "any" sources -> node.settings.firewall != "none";
      message = ''
        With firewalld, or a host name in hub_addresses, only the Postern node's own table keeps its port to
        the hub. Remove services.postern.node.settings.firewall = "none", or set openFirewall = false.
      '';
    }
    {
      assertion =
        (opensHub || opensNode) && firewalld.enable
        -> firewall.enable && backend == "firewalld" && firewalld.settings.DefaultZone == "nixos-fw-default";
      message = ''
        Postern can open its port only in firewalld's zone nixos-fw-default, which is not the default zone here.
        Set openFirewall = false under services.postern, and open the port in services.firewalld.zones.
      '';
    }
  ];
}
