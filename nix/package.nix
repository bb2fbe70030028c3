{
  lib,
  stdenv,
  buildGoModule,
  buildPackages,
  version ? "dev",
}:
let
  # Man pages and completions are printed by the programs themselves.
  native =
    if stdenv.buildPlatform.canExecute stdenv.hostPlatform then
      "$out"
    else
      buildPackages.callPackage ./package.nix { inherit version; };
in
buildGoModule {
  pname = "postern";
  inherit version;

  src = lib.sourceByRegex ../. [
    "(cmd|internal|systemd|docs)(/.*)?"
    "(README|CHANGELOG)\\.md"
    "go\\.(mod|sum)"
  ];
  # `make vendor-hash` rewrites this file.
  vendorHash = lib.fileContents ./vendor-hash;

  subPackages = [
    "cmd/postern"
    "cmd/postern-node"
  ];
  env.CGO_ENABLED = 0;
  ldflags = [
    "-s"
    "-w"
    "-X postern/internal/service.Version=${version}"
  ];

  postInstall = ''
    NATIVE=${native}/bin sh internal/packaging/install.sh "$out/bin" "" "$out" postern postern-node
  '';

  meta = {
    description = "Keeps a fleet's secrets in one hub, and puts them on its nodes";
    mainProgram = "postern";
    platforms = lib.platforms.linux;
  };
}
