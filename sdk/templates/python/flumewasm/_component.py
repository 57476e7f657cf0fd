"""What the component exports. componentize-py imports this, and so `plugin.py`."""

import os
import sys
from pathlib import Path
from traceback import walk_tb
from typing import NoReturn

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports.lifecycle import Description, Setting
from wit_world.exports.packed import Batch, Verdicts

import plugin

from . import Refusal, _json, _modules, _packed, host, settings

_SDK = Path(__file__).parent
_PROJECT = f"{_SDK.parent}/"
_INNERMOST_FRAMES = 12
_LONGEST_MESSAGE = 500

# Read now, at build time, because a traceback cannot read them later.
_SOURCES = {
    str(path): path.read_text(errors="replace").split("\n") for path in _modules.keep(_SDK.parent)
}

if not callable(getattr(plugin, "intercept", None)):
    raise TypeError("plugin.py must define intercept(event)")


class Lifecycle(exports.Lifecycle):
    def describe(self) -> Description:
        declared = getattr(plugin, "SETTINGS", {})
        return Description(
            str(getattr(plugin, "NAME", "")),
            str(getattr(plugin, "VERSION", "")),
            [Setting(name, about) for name, about in declared.items()],
            list(getattr(plugin, "CAPABILITIES", [])),
        )

    def configure(self, pairs: list[tuple[str, str]]) -> None:
        settings.update(pairs)
        try:
            getattr(plugin, "configure", lambda: None)()
        except Refusal as refusal:
            raise Err(str(refusal)) from None
        except BaseException as error:
            _fail(error)
        _json.check_paths()
        sys.stdout.flush()


class Packed(exports.Packed):
    def intercept(self, events: Batch) -> Verdicts:
        try:
            verdicts = _packed.run(plugin.intercept, events)
        except BaseException as error:
            _fail(error)
        sys.stdout.flush()
        return verdicts


def _fail(error: BaseException) -> NoReturn:
    """Traps, so that the agent treats an exception as it does any other failure."""
    lines = [f"{type(error).__name__}: {error!s:.{_LONGEST_MESSAGE}}"]
    frames = list(walk_tb(error.__traceback__))[-_INNERMOST_FRAMES:]
    for frame, number in reversed(frames):
        path = frame.f_code.co_filename
        if not path.startswith(f"{_SDK}/"):
            source = "".join(_SOURCES.get(path, [])[number - 1 : number]).strip()
            place = f"{path.removeprefix(_PROJECT)}:{number}"
            lines.append(f"  at {frame.f_code.co_name} ({place})  {source:.120}")
    sys.stdout.flush()
    host.error("\n".join(line.rstrip() for line in lines))
    os.abort()
