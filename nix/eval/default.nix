# Evaluates the module with the real nixpkgs library. The result is a tree of
# files for nix/check.sh to run: each machine's config builders and firewall rules.
{ libPath, postern }:
let
  lib = import libPath;
  pkgs = import ./pkgs.nix { inherit lib postern; };
  test = import ../test.nix;

  evaluate =
    machine:
    let
      inherit (lib.evalModules {
        # As in NixOS, pkgs is part of the config, so a module that needs it too early recurses.
        modules = [ ./nixos.nix test.defaults machine { _module.args = { inherit pkgs; }; } ];
        specialArgs.nodes = lib.mapAttrs (_: evaluate) test.nodes;
      }) config;
    in
    config;

  # Everything is forced, as building a system would.
  files =
    machine:
    let
      config = evaluate machine;
    in
    assert lib.all (check: lib.assertMsg check.assertion check.message) config.assertions;
    {
      "config.json" = builtins.toJSON config;
      "rules.nft" = config.networking.firewall.extraInputRules;
      "rules.sh" = config.networking.firewall.extraCommands;
    }
    // lib.mapAttrs' (name: etc: lib.nameValuePair "${baseNameOf name}.build" etc.source.script) config.environment.etc;

  # The flake's outputs, with a buildGoModule that gives back its arguments.
  flake = (import ../../flake.nix).outputs {
    self = { };
    nixpkgs = {
      inherit lib;
      legacyPackages.aarch64-linux.callPackage = lib.callPackageWith {
        inherit lib;
        inherit (pkgs) stdenv;
        buildGoModule = lib.id;
        buildPackages = { };
      };
    };
  };
  package = flake.packages.aarch64-linux.default;

  refused = postern: !(builtins.tryEval (builtins.deepSeq (files { services = { inherit postern; }; }) null)).success;
  node = keys: { node = { enable = true; } // keys; };
  hub = keys: { hub = { enable = true; } // keys; };
  web = evaluate test.nodes.web;
  masks = config: unit: !(config.systemd.units.${unit}.enable or true);
in
assert !web.systemd.services."postern-ready@".restartIfChanged;
assert with web.systemd.services.postern-tables; !restartIfChanged && wantedBy != [ ] && lib.elem pkgs.nftables path;
assert masks web "postern.service" && masks web "postern.socket" && !masks web "postern-tables.service";
assert masks (evaluate test.nodes.hub) "postern-tables.service";
assert (evaluate { }).systemd.units == { };
assert lib.elem pkgs.nftables web.environment.systemPackages;
assert !refused (node { } // hub { });
assert refused (node { tokenFile = ./default.nix; });
assert refused (node { tokenFile = "${builtins.storeDir}/token"; });
assert refused (node { settings.hub_addresses = [ "192.0.2.1; reboot" ]; });
assert refused (node { settings.profile = "root"; });
assert refused (node { settings.target = [ ]; });
assert refused (hub { passphraseFile = ./default.nix; });
assert refused (hub { settings.passphrase_file = "/root/passphrase"; });
assert refused (hub { settings.webhook = [ { url_file = ./default.nix; } ]; });
{
  "package.build" = package.postInstall;
  "package.source" = "${package.src}";
}
// lib.mapAttrs (_: files) (
  test.nodes
  // {
    off = { };
    misspelt.services.postern = node { settings.hook_timeuot = "1s"; };
    both.services.postern =
      hub {
        settings.webhook = [ { name = "ops"; url_file = "/run/keys/webhook"; } ];
        settings.check = [ { name = "web"; kind = "tcp"; address = "127.0.0.1:80"; from = [ "web" ]; } ];
      }
      // node {
        settings = {
          mode = "listen";
          listen = "[::]:7651";
          advertise = "https://web.example.net:7651";
          hub_addresses = [ "192.0.2.7" "2001:db8::/64" ];
          profile = "unprivileged";
          vps.enable = true;
        };
        targets.motd = {
          path = "/srv/100% \"odd\"/motd";
          format = "template";
          template = "{{ secret \"app/KEY\" }}\n";
          mode = "0640";
        };
      };
  }
)
