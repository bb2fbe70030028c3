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

  target =
    { name, ... }:
    {
      freeformType = toml.type;
      options = {
        path = option types.str "/run/postern-node/${name}" "The file, or the directory of files, to keep.";
        secrets = optional strings "Names in the vault; * stands for one level.";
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

  identity = "${cfg.settings.state_dir}/identity";

  # Not ordered before the node, which must restore its files without a network.
  enrolment = {
    description = "Enrol the Postern node";
    wantedBy = [ "multi-user.target" ];
    wants = [ "network-online.target" ];
    after = [ "network-online.target" ];
    onSuccess = [ "postern-node.service" ];
    unitConfig = {
      ConditionPathExists = "!${identity}";
      RequiresMountsFor = "${cfg.tokenFile} ${cfg.settings.state_dir}";
    };
    # About as long as a token lasts.
    startLimitIntervalSec = 3600;
    startLimitBurst = 90;
    serviceConfig = {
      ExecStart = "${config.services.postern.package}/bin/postern-node enroll --if-needed --token-file ${cfg.tokenFile}";
      Restart = "on-failure";
      RestartSec = 10;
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
      hub_addresses = option (types.listOf (types.strMatching "any|[0-9A-Fa-f:.]+(/[0-9]+)?")) [ ] "The addresses or CIDRs from which the hub connects.";
      state_dir = option runtimePath "/var/lib/postern-node" "Where the node's keys are kept.";
      allow_checks = option strings [ ] "Where checks may connect.";
      profile = option (types.enum [ "default" "unprivileged" ]) "default" "How much the service may do.";
      vps = option (table {
        enable = lib.mkEnableOption "default-deny inbound that keeps SSH open, and sysctls";
        tcp_ports = option ports [ ] "TCP ports to keep open.";
        udp_ports = optional ports "UDP ports to keep open.";
      }) { } "The VPS profile.";
    }) { } "The content of node.toml, which lands in the Nix store.";
  };

  config = lib.mkIf cfg.enable (lib.mkMerge [
    (service {
      program = "postern-node";
      configName = "node.toml";
      settings = cfg.settings // {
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
      environment.systemPackages = [ pkgs.nftables ]; # for `postern-node doctor`

      # A machine that has yet to enrol has not failed.
      systemd.sockets.postern-node.unitConfig.ConditionPathExists = identity;
      systemd.services = {
        postern-node.unitConfig.ConditionPathExists = identity;
        postern-node-enroll = lib.mkIf (cfg.tokenFile != null) enrolment;
        postern-firewall.path = [ pkgs.nftables ];
        postern-vps.path = [ pkgs.nftables ];
        postern-tables = {
          wantedBy = [ "multi-user.target" ];
          path = [ pkgs.nftables ];
          restartIfChanged = false; # so that a switch stops it only with the node's removal
        };
        # Stopping it for a new package would stop each service that requires it.
        "postern-ready@".restartIfChanged = false;
      };
    }
  ]);
}
