"""The table of delineation methods."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, replace
from typing import Any, TypeAlias

from crownmap.base.errors import CrownmapError, some
from crownmap.base.files import PathLike
from crownmap.delineate.canopy_methods import CanopyMethod, Dalponte2016, Silva2016, Watershed, window_curve
from crownmap.delineate.delineator import Delineator
from crownmap.delineate.detector.detector import Detector, FastDetector
from crownmap.delineate.own_method import CrownFinder, OwnMethod

CANOPY_METHODS: dict[str, type[CanopyMethod]] = {kind.name: kind for kind in (Silva2016, Dalponte2016, Watershed)}
DETECTORS: dict[str, type[Detector]] = {"detector": Detector, "detector-large": Detector, "detector-fast": FastDetector}
METHOD_NAMES = (*DETECTORS, *CANOPY_METHODS)
Method: TypeAlias = str | Delineator | CrownFinder | None


def delineator(
    method: Method = None,
    *,
    model: PathLike | None = None,
    window: float | Callable[[float], float] | None = None,
    threshold: float | None = None,
    **parameters: Any,
) -> Delineator:
    """A way to find crowns, by its name.

    Parameters
    ----------
    method : str, Delineator or CrownFinder, optional
        'detector', which is also called 'detector-large'; 'detector-fast'; 'silva2016', 'dalponte2016' or 'watershed'.
        The default is the detector or, given a `window`, silva2016. A delineator is returned as it is.
    model : path, optional
        A detector's file from `train_crowns`; by default the bundled one.
    window : float or function, optional
        For the other methods: the width in metres, up to 50, within which a treetop is highest, or a function from
        a height in metres to that. By default ``1.6 + 0.03 * height``.
    threshold : float, optional
        The detector's lowest score for a crown, from 0.05 to below 1; by default the model's own for each set of
        sensors. A lower one finds more trees, and more that are not.
    parameters : keywords
        Of every method, `min_height` (2 m). Of the canopy-height methods, `max_radius` of a crown (10 m), and whether
        to `smooth` the heights by a 3 x 3 mean (by default where cells are fine). Of silva2016, a crown's widest
        `crown_ratio` to its height (0.6), its `min_radius` (1.5 m), and the `exclusion` of cells under that share of
        its height (0.3; 0.4 for watershed). Of dalponte2016, the least height of a cell as a share `of_top` (0.45)
        and `of_mean` (0.55), and its greatest, `above_top` (1.05).

    Returns
    -------
    Delineator
        For the `method` of `find_crowns` and `map_trees`.

    Examples
    --------
    >>> delineator("dalponte2016", window=lambda height: 2 + 0.05 * height, of_top=0.5).describe()["window"]
    ((0.01, 2.0005), (125.0, 8.25))
    """
    if method is not None and not isinstance(method, str):
        return _ready_made(method, is_altered=bool(model or window or threshold or parameters))
    name = (method or (Detector.name if window is None or model else Silva2016.name)).casefold()
    if name not in METHOD_NAMES:
        raise CrownmapError(f"'{method}' is not a delineation method. Use {', '.join(METHOD_NAMES)}.")
    if name in DETECTORS:
        if window is not None:
            raise CrownmapError(f"The detector has no window. `window=` goes with {', '.join(CANOPY_METHODS)}.")
        _check_known(name, parameters, ["min_height"])
        return replace(DETECTORS[name].load(model, threshold=threshold), **parameters)
    if model or threshold is not None:
        raise CrownmapError(f"{name} takes no model or threshold. Those go with the detector.")
    _check_known(name, parameters, [own.name for own in fields(CANOPY_METHODS[name])])
    return CANOPY_METHODS[name](window=window_curve(window) if callable(window) else window, **parameters)


def named_detector(model: PathLike, kind: type[Detector] = Detector) -> Detector:
    """From a file, from a detector's name, or from 'bundled'."""
    named = (DETECTORS | {"bundled": kind}).get(str(model).casefold())
    return named.load() if named else kind.load(model)


def _ready_made(method: Delineator | CrownFinder, *, is_altered: bool) -> Delineator:
    if is_altered:
        raise CrownmapError("Parameters go with a method's name. A delineator already has its own.")
    if isinstance(method, CrownFinder):
        return OwnMethod(method)
    if not hasattr(method, "delineate"):
        raise CrownmapError(f"This {type(method).__name__} is no method: it needs find(), describe() and buffer.")
    return method


def _check_known(name: str, parameters: Iterable[str], known: Sequence[str]) -> None:
    if unknown := [own for own in parameters if own not in known]:
        raise CrownmapError(f"{name} has no parameter named {some(unknown)}. It has {', '.join(known)}.")
