# The package brings the units, and the generator that fits them to the config.
# The module writes that config, and adds only what NixOS does in its own way.
{
  config,
  lib,
  pkgs,
  ...
}:
let
  cfg = config.services.postern;
in
{
  imports = [
    ./hub.nix
    ./node.nix
    ./firewall.nix
  ];

  options.services.postern.package = lib.mkOption {
    type = lib.types.package;
    default = pkgs.callPackage ../package.nix { };
    defaultText = lib.literalMD "Postern, built with the system's nixpkgs";
    description = "The package of hub and node.";
  };

  config = lib.mkIf (cfg.hub.enable || cfg.node.enable) {
    environment.systemPackages = [ cfg.package ];
    systemd.packages = [ cfg.package ];
  };
}
