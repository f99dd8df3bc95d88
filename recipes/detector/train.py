"""Train one stage of a lineage, and keep it in FOLDER as LINEAGE-STAGE.pt.

python -m recipes.detector.train FOLDER LINEAGE trunk|large|fast [--windows N] [--from MODEL] [--teacher MODEL]

`large` goes on --from a large model, and `fast` needs one as its --teacher. A run that was stopped goes on from its
last checkpoint. Scores on the sites that the lineage lacks are printed as it learns.
"""

import argparse
import json
import time
from pathlib import Path

import torch

from crownmap.delineate.detector.layout import CENTRE, LAYER_NAMES, STRIDE, sharpness
from crownmap.delineate.detector.running import trunk_context
from crownmap.delineate.detector.training.calibration import tally, true_count_threshold
from crownmap.delineate.detector.training.mixture import WINDOW_CELLS
from crownmap.delineate.detector.training.steps import training_steps
from crownmap.delineate.detector.training.trials import tried
from crownmap.models.file import read_model
from recipes.detector import lessons, lineages
from recipes.detector.lessons import DEVICE, STEP_WINDOWS, Pupil

WINDOWS = {"trunk": 9_000, "large": 9_700, "fast": 15_000}
FIRST_RATE, LATER_RATE = 3e-3, 2e-3  # from published weights, and from a trained model
NORMALISING_STEPS = 60


def runner(network, trunk):
    """Gives the output for a patch's north-western 40 or 80 m, which is all that a trunk in training takes at once."""

    @torch.no_grad()
    def run(layers):
        rows, columns = layers.height.shape[1:]
        side = WINDOW_CELLS * (1 if max(rows, columns) <= WINDOW_CELLS else 2)
        feeds = {name: torch.from_numpy(values) for name, values in layers.feeds().items()}
        for name in LAYER_NAMES:
            scale = STRIDE if name == "colour" else 1
            padding = (0, (side - columns) * scale, 0, (side - rows) * scale)
            feeds[name] = torch.nn.functional.pad(feeds[name], padding, value=torch.nan)
        if trunk:
            feeds["context"] = torch.from_numpy(trunk_context(trunk, feeds["colour"].numpy(), feeds["height"].numpy()))
        output = network.eval()(*(values.to(DEVICE) for values in feeds.values()))[0]
        output[:, CENTRE] = output[:, CENTRE].nan_to_num(-99)
        return output[0, :, :rows, :columns].cpu().numpy()

    return run


def unseen_scores(run, entries, lineage):
    """F1 where there are as many boxes as labels. It compares recipes; the benchmarks score finished detectors."""
    unseen = [one for one in entries if one.site in lineages.LEFT_OUT[lineage]]
    drawn = [one.example for one in unseen if one.kind in ("drawn", "drawn-points")]
    idtrees = [one.example for one in unseen if one.kind == "idtrees"]
    sets = {
        "colour": (drawn, ("colour",)),
        "height": (drawn, ("height",)),
        "both": (drawn, ("colour", "height")),
        "idtrees colour": (idtrees, ("colour",)),
        "idtrees height": (idtrees, ("height",)),
        "idtrees both": (idtrees, ("colour", "height")),
        "naip": ([one.example for one in entries if one.kind == "naip-val"], ("colour", "greenness")),
    }
    return true_count_scores(run, sets)


def true_count_scores(run, sets):
    """By name, F1, its threshold and the number of labels, for each set of examples and layers."""
    scores = {}
    for name, (examples, names) in sets.items():
        if able := [one for one in examples if set(names) <= set(one.layer_names)][:90]:
            trials = [tried(run, one, names, sharpness(one.pixel), 0.15) for one in able]
            threshold = true_count_threshold(trials)
            found, labels, boxes = tally([trial.above(threshold) for trial in trials])
            scores[name] = round(2 * found / (labels + boxes), 3), threshold, labels
    return scores


def train(path, entries, lineage, lesson, steps, *, start=None, checks=3):
    """`start` is the model that the lesson's network was read from."""
    network, is_pupil, began = lesson.network, isinstance(lesson.network, Pupil), time.time()
    kept = {"step": 0, "curve": [], "earlier": start.manifest["steps"] if start else 0, "weights": network.state_dict()}
    kept = torch.load(path, "cpu") if path.exists() else kept | {"trunk": None if is_pupil else lesson.trunk}
    network.load_state_dict(kept["weights"])
    training = training_steps(
        network,
        lessons.mixture_of(lineages.learnt(entries, lineage), lesson.shares, 2 * kept["earlier"] + 1 + is_pupil),
        lesson.loss_of,
        steps=steps,
        rate=LATER_RATE if start else FIRST_RATE,
        first_step=kept["step"],
        normalising_steps=0 if start else NORMALISING_STEPS,
        paces=lesson.paces,
        trunk=lesson.trunk,
    )
    for step, loss in enumerate(training, kept["step"] + 1):
        if step * checks // steps > (step - 1) * checks // steps:
            point = {"windows": step * STEP_WINDOWS, "loss": round(float(loss), 3), "s": round(time.time() - began)}
            kept["curve"].append(point | unseen_scores(runner(network, kept["trunk"]), entries, lineage))
            print(path.stem, json.dumps(kept["curve"][-1]), flush=True)
        if step % 50 == 0 or step == steps:
            torch.save(kept | {"step": step, "weights": network.state_dict()}, path.with_suffix(".partial"))
            path.with_suffix(".partial").replace(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("lineage", choices=lineages.LEFT_OUT)
    parser.add_argument("stage", choices=WINDOWS)
    parser.add_argument("--windows", type=int)
    parser.add_argument("--from", dest="start", type=lambda path: read_model(path, "crowns"))
    parser.add_argument("--teacher", type=lambda path: read_model(path, "crowns"))
    given = parser.parse_args()
    folder, lineage, start = given.folder, given.lineage, given.start
    if (given.stage == "fast") != bool(given.teacher) or (given.stage, bool(start)) in (
        ("large", False),
        ("trunk", True),
    ):
        parser.error("`trunk` takes no model, `large` needs --from, and `fast` needs --teacher")
    torch.set_flush_denormal(True)
    torch.set_float32_matmul_precision("high")
    entries = lineages.read_all(folder)
    lesson = {
        "trunk": lambda: lessons.trunk_lesson(folder, entries, lineage),
        "large": lambda: lessons.large_lesson(folder, entries, lineage, start),
        "fast": lambda: lessons.fast_lesson(given.teacher, start),
    }[given.stage]()
    steps = (given.windows or WINDOWS[given.stage]) // STEP_WINDOWS
    train(Path(folder, f"{lineage}-{given.stage}.pt"), entries, lineage, lesson, steps, start=start)


if __name__ == "__main__":
    main()
