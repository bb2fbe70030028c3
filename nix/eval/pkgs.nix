# Stands in for the parts of nixpkgs that the module uses. Nothing is built: a
# derivation only carries the script that would make it.
{
  lib,
  postern,
}:
let
  inherit (lib) types;
  derivationAt = outPath: more: more // { type = "derivation"; inherit outPath; };

  value = types.oneOf [
    types.bool
    types.int
    types.str
    types.path
    (types.attrsOf value)
    (types.listOf value)
  ] // { description = "TOML value"; };

  pairs = lib.mapAttrsToList (key: item: "${builtins.toJSON key} = ${inline item}");
  inline =
    item:
    assert item != null;
    if lib.isList item then
      "[${lib.concatMapStringsSep ", " inline item}]"
    else if lib.isAttrs item then
      "{ ${lib.concatStringsSep ", " (pairs item)} }"
    else
      builtins.toJSON item;
in
{
  callPackage = _: _: derivationAt postern { };
  nftables = derivationAt "/nftables" { };
  stdenv = {
    buildPlatform.canExecute = _: true;
    hostPlatform = { };
  };
  formats.toml = _: {
    type = value;
    # Like a here-document, so that the script which names the file also makes it.
    generate = _: table: "<(printf %s ${lib.escapeShellArg (lib.concatStringsSep "\n" (pairs table))})";
  };
  runCommand = name: _: script: derivationAt "/${name}" { inherit script; };
}
