"""The bundles that `bench` measures when none is named."""

import logging
from pathlib import Path

from edge_ids.model.folder import ModelFolder
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.manifest import read_manifest
from edge_ids.targets.profile import all_profiles

log = logging.getLogger(__name__)


def bundle_for(model: ModelFolder, target: str, build: Path, scratch: Path) -> Path:
    """build/TARGET, built if it is absent. If that is another model's, a bundle in `scratch`."""
    out = build / target
    if out.exists():
        try:
            found = read_manifest(out)
            if (found.source, found.threshold, found.target) == (
                model.manifest.digest,
                model.manifest.threshold,
                target,
            ):
                log.info("Using %s, which was built from this model", out)
                return out
            log.info(
                "%s is from another model or threshold, so it stays as it is; building a temporary one", out
            )
        except EdgeIdsError as error:
            log.info("Building a temporary bundle, since %s", error)
        out = scratch / target
    log.info("Building the %s bundle", target)
    profile = all_profiles()[target]
    if profile.kind == "fpga":
        from edge_ids.targets.fpga.synth import synthesize

        synthesize(model.path, profile, out)
    else:
        from edge_ids.targets.export import export

        export(model, profile, out)
    return out
