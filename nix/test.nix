# A hub, and a listening node that enrols from a token file and feeds a service.
{
  name = "postern";

  defaults.imports = [ ./module ];

  nodes.hub.services.postern.hub = {
    enable = true;
    openFirewall = true;
    passphraseFile = "/root/passphrase";
    settings.url = "https://hub:7640";
  };

  nodes.web =
    { config, nodes, ... }:
    let
      env = config.services.postern.node.targets.app-env;
    in
    {
      networking.nftables.enable = true;
      services.postern.node = {
        enable = true;
        tokenFile = "/root/token";
        settings = {
          mode = "listen";
          advertise = "https://${config.networking.primaryIPAddress}:7641";
          hub_addresses = [ nodes.hub.networking.primaryIPAddress ];
        };
        targets.app-env = {
          secrets = [ "app/*" ];
          format = "systemd";
          restart_units = [ "app.service" ];
        };
      };
      systemd.services.app = {
        requires = [ env.unit ];
        after = [ env.unit ];
        serviceConfig.EnvironmentFile = env.path;
        script = ''
          echo "$KEY" >/run/seen
          exec sleep infinity
        '';
      };
    };

  testScript = ''
    start_all()
    hub.wait_for_unit("postern.service")
    hub.succeed("umask 077; echo correct horse >/root/passphrase; postern init --passphrase-file /root/passphrase")
    hub.succeed("echo one | postern set app/KEY")
    token = hub.succeed("postern invite web --grant app").strip()

    web.wait_for_unit("multi-user.target")
    web.succeed(f"umask 077; echo '{token}' >/root/token")
    web.succeed("systemctl start app")
    web.wait_until_succeeds("grep -x one /run/seen")
    web.succeed("nft list table inet postern")

    with subtest("the hub unlocks itself, and a change restarts the service"):
        hub.succeed("systemctl restart postern")
        hub.succeed("echo two | postern set app/KEY --wait")
        web.wait_until_succeeds("grep -x two /run/seen")

    with subtest("the file comes back without the hub or the token"):
        hub.shutdown()
        web.succeed("rm /root/token")
        web.shutdown()
        web.start()
        web.wait_for_unit("multi-user.target")
        web.succeed("systemctl start app")
        web.wait_until_succeeds("grep -x two /run/seen")
  '';
}
