{
  config,
  lib,
  pkgs,
  ...
}:
with import ./common.nix { inherit config lib pkgs; };
let
  inherit (lib) types;
  cfg = config.services.postern.node;
  ports = types.listOf types.port;

  # These go into firewall rules.
  sources = types.listOf (types.strMatching "[0-9A-Za-z:._-]+(/[0-9]+)?");
  interfaces = types.listOf (types.strMatching "[0-9A-Za-z._@-]+[*]?");

  # The program refuses a password too, but only once it is in the store.
  hasPassword = url: builtins.match ".*:.*@.*" (lib.replaceStrings [ "://" ] [ "" ] url) != null;
  proxyUrl = types.addCheck types.str (url: !hasPassword url) // {
    description = "URL without a password, which goes in proxy_password_file";
  };

  target =
    { name, ... }:
    {
      freeformType = toml.type;
      options = {
        path = option types.str "/run/postern-node/${name}" "The file, or the directory of files, to keep.";
        secrets = optional strings "Names in the vault; * stands for one level, and {node} for the node's name.";
        source = optional types.str "The name in the vault to which the file is uploaded; it may have {node}.";
        format = optional types.str "How the secrets are written, such as raw or systemd.";
        owner = optional types.str "The file's owner.";
        group = optional types.str "The file's group.";
        mode = optional (types.strMatching "0[0-7]{3}") "The file's mode.";
        reload_units = optional strings "Units to reload after a change.";
        restart_units = optional strings "Units to restart after a change.";
        unit = lib.mkOption {
          type = types.str;
          default = "postern-ready@${name}.service";
          readOnly = true;
          description = "The unit that a service which needs the file requires, and starts after.";
        };
      };
    };
in
{
  options.services.postern.node = {
    enable = lib.mkEnableOption "the Postern node";
    openFirewall = option types.bool true "Whether to open a listening node's port, to hub_addresses alone.";
    tokenFile = optional runtimePath "A file with a token from `postern invite`. It is ignored once the node is enrolled.";
    targets = option (types.attrsOf (types.submodule target)) { } "The [[target]] tables of node.toml, by name.";
    settings = option (table {
      mode = option (types.enum [ "dial" "listen" ]) "dial" "Whether the node connects to the hub, or the hub to it.";
      listen = option listenAddress ":7641" "The address of the port, in listen mode.";
      advertise = optional types.str "Where the hub reaches this node, as https://HOST:PORT.";
      hub_addresses = option sources [ ] "The addresses, CIDRs or host names from which the hub connects.";
      proxy = optional proxyUrl "The proxy through which the node reaches its hub.";
      proxy_password_file = optional runtimePath "A file with the password of the user in proxy.";
      state_dir = option runtimePath "/var/lib/postern-node" "Where the node's keys are kept.";
      allow_checks = option strings [ ] "Where checks may connect.";
      allow_rotations = option strings [ ] "The servers on which this node may change passwords.";
      rotation = optional (types.listOf (table {
        name = lib.mkOption { type = types.str; description = "What the hub calls this pair of commands."; };
        add = lib.mkOption { type = strings; description = "The command that makes the value on its stdin work."; };
        retire = lib.mkOption { type = strings; description = "The command that ends the value on its stdin."; };
        makes_value = option types.bool false "Whether add reads the value in use, and prints the new one.";
      })) "The node's own commands for rotations.";
      firewall = option (types.enum [ "nftables" "none" ]) "nftables" "Whether the node loads a table for its port.";
      profile = option (types.enum [ "default" "unprivileged" ]) "default" "How much the service may do.";
      vps = option (table {
        enable = lib.mkEnableOption "default-deny inbound that keeps SSH open, and sysctls";
        tcp_ports = option ports [ ] "TCP ports to keep open.";
        udp_ports = optional ports "UDP ports to keep open.";
        trusted_interfaces = option interfaces [ ] "Interfaces on which to accept everything.";
      }) { } "The VPS profile.";
    }) { } "The content of node.toml, which lands in the Nix store.";
  };

  config = lib.mkIf cfg.enable (lib.mkMerge [
    (service {
      part = "node";
      program = "postern-node";
      settings = cfg.settings // {
        vps = cfg.vpsTable;
        target = lib.mapAttrsToList (name: keys: removeAttrs keys [ "unit" ] // { inherit name; }) cfg.targets;
      };
      onChange = "restartTriggers";
    })
    {
      assertions = [
        {
          assertion = !(cfg.settings ? target);
          message = "Use services.postern.node.targets.NAME, not settings.target.";
        }
      ];
      systemd.services = {
        postern-tables = {
          wantedBy = [ "multi-user.target" ];
          restartIfChanged = false; # so that a switch stops it only with the node's removal
        };
        # Stopping it for a new package would stop each service that requires it.
        "postern-ready@".restartIfChanged = false;
      };
    }
  ]);
}
