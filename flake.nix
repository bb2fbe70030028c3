{
  description = "Keep a fleet's secrets in one hub, and put them on its nodes";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-26.05";

  outputs =
    { self, nixpkgs }:
    let
      forSystems =
        make:
        nixpkgs.lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (
          system: make nixpkgs.legacyPackages.${system}
        );
      build = pkgs: pkgs.callPackage ./nix/package.nix { version = self.shortRev or "dev"; };
    in
    {
      packages = forSystems (pkgs: rec {
        postern = build pkgs;
        default = postern;
      });

      overlays.default = final: _prev: { postern = build final; };

      nixosModules.default = import ./nix/module;

      devShells = forSystems (pkgs: {
        default = pkgs.mkShell {
          packages = with pkgs; [
            gnumake
            go
            golangci-lint
            nfpm
            nftables
          ];
          NFPM = "nfpm";
        };
      });

      checks = forSystems (pkgs: {
        fleet = pkgs.testers.runNixOSTest ./nix/test.nix;
      });
    };
}
