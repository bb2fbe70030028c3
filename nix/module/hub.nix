{
  config,
  lib,
  pkgs,
  ...
}:
let
  inherit (lib) types;
  inherit (import ./common.nix { inherit config lib pkgs; })
    checkedConfig
    listenAddress
    option
    optional
    runtimePath
    table
    ;
  cfg = config.services.postern.hub;

  file = checkedConfig "postern" "hub.toml" (cfg.settings // { passphrase_file = cfg.passphraseFile; });

  # A restart locks the vault, so it is kept for what a reload cannot change.
  needsRestart = {
    inherit (cfg) passphraseFile;
    inherit (cfg.settings)
      listen
      state_dir
      admin_group
      writable_paths
      ;
    admin_socket = cfg.settings.admin_socket or null;
    metrics_listen = cfg.settings.metrics_listen or null;
    openSocket = cfg.settings.access or [ ] != [ ];
    credentials = map (webhook: { inherit (webhook) url_file url_credential; }) cfg.settings.webhook;
  };
in
{
  options.services.postern.hub = {
    enable = lib.mkEnableOption "the Postern hub";
    openFirewall = option types.bool false "Whether to open the port on which nodes enrol and dial.";
    passphraseFile = optional runtimePath "A file with the passphrase, which unlocks the vault at each start.";
    settings = option (table {
      url = optional types.str "Where nodes reach the hub, as https://HOST:PORT.";
      listen = option listenAddress ":7640" "The address of the port for nodes.";
      state_dir = option runtimePath "/var/lib/postern" "Where the vault is kept.";
      admin_group = option types.str "postern-admin" "The group whose members may do all that root may.";
      writable_paths = option (types.listOf types.str) [ ] "Directories to which backup_command writes.";
      webhook = option (types.listOf (table {
        url_file = optional runtimePath "A file with the webhook's URL.";
        url_credential = optional types.str "A systemd credential with the webhook's URL.";
      })) [ ] "Receivers of alerts.";
    }) { } "The content of hub.toml, which lands in the Nix store.";
  };

  config = lib.mkIf cfg.enable {
    assertions = [
      {
        assertion = !(cfg.settings ? passphrase_file);
        message = "Use services.postern.hub.passphraseFile, which keeps the passphrase out of the Nix store.";
      }
    ];

    environment.etc."postern/hub.toml".source = file;

    users.users.postern = {
      isSystemUser = true;
      group = "postern";
    };
    users.groups = lib.genAttrs [ "postern" cfg.settings.admin_group ] (_: { });

    systemd.sockets.postern.wantedBy = [ "sockets.target" ];
    systemd.services = {
      postern = {
        wantedBy = [ "multi-user.target" ];
        reloadTriggers = [ file ];
        restartTriggers = [ (builtins.toJSON needsRestart) ];
        stopIfChanged = false; # which would close the sockets too
      };
      postern-units.path = [ config.systemd.package ];
      "postern-boot-key@".path = [ config.systemd.package ];
    };
  };
}
