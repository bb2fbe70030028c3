{
  config,
  lib,
  pkgs,
  ...
}:
with import ./common.nix { inherit config lib pkgs; };
let
  inherit (lib) types;
  cfg = config.services.postern.hub;

  # A restart locks the vault, so it is kept for what a reload cannot change.
  needsRestart = {
    inherit (cfg) passphraseFile createAdminGroup;
    inherit (cfg.settings)
      listen
      state_dir
      admin_group
      writable_paths
      heartbeat_url_file
      heartbeat_url_credential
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
    memberAddresses =
      option (types.listOf (types.strMatching "[0-9A-Fa-f.:]+(/[0-9]+)?")) [ ]
        "Addresses or CIDRs of the other hubs, which may reach that port even without openFirewall.";
    createAdminGroup = option types.bool true "Whether to make admin_group here, which would hide one from LDAP.";
    passphraseFile = optional runtimePath "A file with the passphrase, which unlocks the vault at each start.";
    settings = option (table {
      url = optional types.str "Where nodes and other hubs reach this hub, as https://HOST:PORT.";
      listen = option listenAddress ":7640" "The address of the port for nodes.";
      state_dir = option runtimePath "/var/lib/postern" "Where the vault is kept.";
      admin_group = option types.str "postern-admin" "The group whose members may do all that root may.";
      writable_paths = option strings [ ] "Directories to which backup_command writes.";
      heartbeat_url_file = optional runtimePath "A file with the URL that the hub pings while it is well.";
      heartbeat_url_credential = optional types.str "A systemd credential with that URL.";
      audit_to = optional (types.enum [ "journal" ]) "Where a copy of each audit row goes.";
      grant = option (types.listOf (table {
        to = lib.mkOption {
          type = strings;
          description = "Names of nodes, and labels as key=value.";
        };
        prefixes = lib.mkOption {
          type = strings;
          description = "What those nodes may receive; {node} stands for each one's name.";
        };
      })) [ ] "Grants by name or label. Those of several modules add up.";
      rotation = option (types.listOf (table {
        check = lib.mkOption {
          type = types.str;
          description = "The check whose password changes.";
        };
        name = optional types.str "What `postern rotate` calls it; by default the check's name.";
        every = optional types.str "The time between turns, such as 30d.";
        window = optional types.str "When a turn may begin, such as Mon-Fri 02:00-04:00 Europe/Berlin.";
        users = optional strings "Two users that take turns, where a user has only one password.";
        admin_user = optional types.str "Who changes passwords on the server.";
        admin_secret = optional types.str "The name in the vault of that user's password.";
        keep_old = optional types.str "How long the old password works after every target has the new one.";
        addresses = optional strings "The servers to change, if not the check's.";
        from = optional strings "The nodes that take the steps, if not the check's.";
        commands = optional types.str "The name of a node's own pair of commands, in place of an admin.";
        timeout = optional types.str "How long one step may take.";
      })) [ ] "Passwords that Postern changes. Those of several modules add up.";
      webhook = option (types.listOf (table {
        url_file = optional runtimePath "A file with the webhook's URL.";
        url_credential = optional types.str "A systemd credential with the webhook's URL.";
      })) [ ] "Receivers of alerts.";
    }) { } "The content of hub.toml, which lands in the Nix store.";
  };

  config = lib.mkIf cfg.enable (lib.mkMerge [
    (service {
      part = "hub";
      program = "postern";
      settings = cfg.settings // { passphrase_file = cfg.passphraseFile; };
      onChange = "reloadTriggers";
    })
    {
      assertions = [
        {
          assertion = !(cfg.settings ? passphrase_file);
          message = "Use services.postern.hub.passphraseFile, which keeps the passphrase out of the Nix store.";
        }
      ];
      users.groups = lib.mkIf cfg.createAdminGroup { ${cfg.settings.admin_group} = { }; };
      systemd.services.postern.restartTriggers = [ (builtins.toJSON needsRestart) ];
    }
  ]);
}
