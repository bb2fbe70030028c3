# Stands in for the NixOS options that the module and nix/test.nix use, with
# their types. Setting any other is an error.
{ lib, ... }:
let
  inherit (lib) types;
  option = type: default: lib.mkOption { inherit type default; };
  list = type: option (types.listOf type) [ ];
  named = options: option (types.attrsOf (types.submodule { inherit options; })) { };
  settings = option (types.attrsOf (types.either types.str types.int)) { };
  unit = {
    description = option types.singleLineStr "";
    wantedBy = list types.str;
    wants = list types.str;
    requires = list types.str;
    after = list types.str;
    onSuccess = list types.str;
    restartTriggers = list types.unspecified;
    reloadTriggers = list types.unspecified;
    startLimitBurst = option types.int 0;
    startLimitIntervalSec = option types.int 0;
    unitConfig = settings;
  };
in
{
  options = {
    assertions = list types.unspecified;
    environment.etc = named { source = lib.mkOption { type = types.path; }; };
    environment.systemPackages = list types.package;
    networking.enableIPv6 = option types.bool true;
    networking.primaryIPAddress = option types.str "192.0.2.1";
    networking.nftables.enable = option types.bool false;
    networking.firewall = {
      allowedTCPPorts = list types.port;
      extraCommands = option types.lines "";
      extraInputRules = option types.lines "";
    };
    users.groups = named { };
    users.users = named {
      isSystemUser = option types.bool false;
      group = option types.str "";
    };
    systemd.package = option types.str "/systemd";
    systemd.packages = list types.package;
    systemd.units = named { enable = option types.bool true; };
    systemd.sockets = named unit;
    systemd.services = named (
      unit
      // {
        path = list (types.either types.package types.str);
        script = option types.lines "";
        restartIfChanged = option types.bool true;
        stopIfChanged = option types.bool true;
        serviceConfig = settings;
      }
    );
  };
}
