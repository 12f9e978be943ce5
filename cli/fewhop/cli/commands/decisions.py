"""fewhop decisions show"""

import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from fewhop.cli.options import Json

if TYPE_CHECKING:
    from fewhop.core.decisions.recall import Recalled

log = logging.getLogger(__name__)
app = typer.Typer(no_args_is_help=True, help="Read the decision log.")


@app.command()
def show(
    directory: Annotated[Path, Argument(metavar="DIR", help="What serve had as --decision-log.")],
    request_id: Annotated[str, Argument(metavar="REQUEST_ID", help="The reply's X-Request-Id.")],
    task: Annotated[
        str | None,
        Option(metavar="NAME", help="Show only this task's, where several requests had the id."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show a request, and its reply with the explanations, as they were then."""
    from fewhop.core.decisions.folder import LogFolder
    from fewhop.core.decisions.recall import recall

    latest, *earlier = recall(LogFolder.open(directory), request_id.strip(), task)
    if earlier:
        log.warning("Several requests had this id. The latest comes first.")
    if as_json:
        print(json.dumps(asdict(latest) | {"earlier": list(map(asdict, earlier))}, indent=1))
    else:
        print("\n\n".join("\n".join(_described(each)) for each in (latest, *earlier)))


def _described(decision: "Recalled") -> list[str]:
    found = [f"{decision.time}  POST {decision.route}", f"Request: {_text(decision.request)}"]
    for reply in decision.reply.get("results", {"": decision.reply}).values():
        as_of = f", as of {reply['at']}" if "at" in reply else ""
        task = f" of the task {_text(reply['task'])}" if "task" in reply else ""
        found.append(
            f"Answered by {reply['model']} of release {reply['release']}{task}, at graph version "
            f"{reply['graph_version']}{as_of}."
        )
        found += (f"Warning: {warning}" for warning in reply["warnings"])
        for prediction in reply["predictions"]:
            if "items" in prediction:
                found += "", *_ranking(prediction)
            else:
                found += "", _answer(prediction), *_evidence(prediction["explanation"] or {})
    closing = decision.notes or ["The kept release and graph give the same scores again."]
    return [*found, "", *closing]


def _ranking(prediction: dict[str, Any]) -> list[str]:
    found = [f"{_text(prediction['id'])}:{'' if prediction['items'] else ' no item'}"]
    for place, item in enumerate(prediction["items"], 1):
        found.append(f"{place:4}. {_text(item['id'])} {item['score']:.4f}")
        found += (f"    {line}" for line in _evidence(item.get("explanation", {})))
    return found


def _answer(prediction: dict[str, Any]) -> str:
    node = "A new node" if prediction["id"] is None else _text(prediction["id"])
    if "value" in prediction:
        low, high = prediction["interval"]
        return f"{node}: {prediction['value']:g}, between {low:g} and {high:g}"
    scores = ", ".join(f"{_text(name)} {score:.4f}" for name, score in prediction["scores"].items())
    return f"{node}: {_text(prediction.get('label', prediction.get('labels')))} ({scores})"


def _evidence(explanation: dict[str, Any]) -> list[str]:
    found = []
    if attention := explanation.get("attention"):
        weights = ", ".join(f"{branch} {weight:.0%}" for branch, weight in attention.items())
        found.append(f"  Attention: {weights}")
    for feature in explanation.get("features", ()):
        value, typical = (_number(feature[each]) for each in ("value", "typical"))
        effect = f"effect {feature['effect']:+.3g}"
        found.append(f"  {_text(feature['name'])} is {value}, typically {typical}, {effect}")
    for other in explanation.get("neighbors", ()):
        what = _text(other["id"])
        if "table" in other:
            what = f"{other['table']} {_text(other['values'] or other['id'])}"
            what += f", effect {other['effect']:+.3g}"
        label = "" if other["label"] is None else f", labelled {_text(other['label'])}"
        found.append(f"  {other['weight']:4.0%}  {what}{label}")
    return found


def _number(value: float | None) -> str:
    return "missing" if value is None else f"{value:g}"


def _text(value: object) -> str:
    """A caller's text, with no control character left to reach the terminal."""
    return json.dumps(value, ensure_ascii=False)
