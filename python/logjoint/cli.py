"""The `logjoint` command: fit or check a BUGS, JAGS or Python model on data files."""

import argparse
import inspect
import os
import re
import runpy
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import logjoint as lj
from logjoint.modeling.models import ModelFunction, as_model

_FAILED, _INTERRUPTED = 1, 130
_MOST_ROWS = 200
_QUANTILES = (0.025, 0.5, 0.975)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        status: int = options.action(options)
        sys.stdout.flush()
    except BrokenPipeError:  # whoever was reading, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _FAILED
    except KeyboardInterrupt:
        print("logjoint: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except Exception as error:
        print(f"logjoint: error: {_explain(error, options.model)}", file=sys.stderr)
        return _FAILED
    return status


def _explain(error: Exception, model: str) -> str:
    """The message alone, with the line if the error came from the user's own Python."""
    if isinstance(error, lj.ModelError):
        return f"{error.where}: {error.problem}" if error.where else error.problem
    script = model.rpartition(":")[0] or model
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == script]
    if lines:
        return f"{script}:{lines[-1]}: {type(error).__name__}: {error}"
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, KeyError):
        return str(error.args[0])
    if isinstance(error, ValueError | TypeError | MemoryError | OSError | SyntaxError):
        return str(error) or type(error).__name__
    raise error


def _at_least(least: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"expected a whole number from {least}, got {text!r}")
        return int(text)

    return convert


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="logjoint", description="Fit a Bayesian model written in BUGS, JAGS or Python."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    run_help, check_help = "sample from the posterior", "compile a model and describe it"
    run = commands.add_parser("run", help=run_help, description=run_help.capitalize() + ".")
    check = commands.add_parser("check", help=check_help, description=check_help.capitalize() + ".")
    run.set_defaults(action=_run)
    check.set_defaults(action=_check, seed=0, monitor=None)
    for command in (run, check):
        add = command.add_argument
        add("model", metavar="MODEL", help="a BUGS or JAGS file, or file.py:name")
        add(
            "data", metavar="DATA", nargs="*", help="list(...), R dump, tables, JSON or CSV; merged"
        )
        add(
            "--dialect",
            choices=("bugs", "jags"),
            help="needed only if the two read MODEL differently",
        )
    add = run.add_argument
    add(
        "--init",
        metavar="FILE",
        nargs="+",
        action="extend",
        help="initial values, for all chains or one file each",
    )
    add(
        "--monitor",
        metavar="NAME",
        nargs="+",
        action="extend",
        help="what to keep, such as beta, 'b[1]' or deviance (default: every node)",
    )
    add(
        "--chains",
        metavar="N",
        type=_at_least(1),
        help="default: 4, or one for each of several --init files",
    )
    add(
        "--draws",
        metavar="N",
        type=_at_least(1),
        default=1000,
        help="kept from each chain (default: 1000)",
    )
    add(
        "--warmup",
        metavar="N",
        type=_at_least(0),
        default=1000,
        help="discarded first (default: 1000)",
    )
    add("--thin", metavar="N", type=_at_least(1), default=1, help="keep every Nth draw")
    add("--seed", metavar="N", type=_at_least(0), help="for a run that can be repeated")
    add("--threads", metavar="N", type=_at_least(1), help="default: one for each core")
    add("--coda", metavar="DIR", type=Path, help="write CODAindex.txt and CODAchainN.txt there")
    add("--out", metavar="FILE", type=Path, help="save the fit, for lj.load")
    add("--quiet", action="store_true", help="show no progress")
    return parser


def _load(options: argparse.Namespace) -> lj.Model:
    script, _, name = options.model.rpartition(":")
    if options.model.endswith(".py"):
        script, name = options.model, ""
    if script.endswith(".py"):
        return _python_model(script, name, options.data)
    return lj.bugs.load(
        options.model,
        *options.data,
        dialect=options.dialect,
        deviance="deviance" in (options.monitor or ()),
        rng=options.seed,
    )


def _python_model(script: str, name: str, data_paths: list[str]) -> lj.Model:
    """A Model in the file, or a function that takes its arguments from the data by name."""
    sys.path.insert(0, os.path.dirname(os.path.abspath(script)))
    namespace = runpy.run_path(script, run_name=Path(script).stem)
    models = [key for key, item in namespace.items() if isinstance(item, ModelFunction | lj.Model)]
    if not name and len(models) == 1:
        name = models[0]
    if name not in namespace:
        known = ", ".join(models) or "none"
        raise lj.ModelError(f"expected {script}:NAME with one of its models: {known}", script)
    found = namespace[name]
    if not callable(found):
        if data_paths:
            raise lj.ModelError(f"{name} already has its data, so it takes no data files", script)
        return as_model(found)
    data = lj.bugs.read_data(*data_paths) if data_paths else {}
    parameters = inspect.signature(found).parameters
    if not any(item.kind is item.VAR_KEYWORD for item in parameters.values()):
        # A default such as y=None would otherwise simulate what a column "Y" was to observe.
        spare = {key.casefold(): key for key in data if key not in parameters}
        for wanted in parameters.keys() - data.keys():
            if near := spare.get(wanted.casefold()):
                raise lj.ModelError(f"{name} takes {wanted!r}, but the data has {near!r}", script)
        data = {key: value for key, value in data.items() if key in parameters}
    return as_model(found(**data))


def _check(options: argparse.Namespace) -> int:
    from logjoint.bugs.describe import describe
    from logjoint.bugs.model import BugsModel

    model = _load(options)
    print(model if isinstance(model, BugsModel) else describe(model))
    return 0


def _run(options: argparse.Namespace) -> int:
    inits: list[Any] = [lj.bugs.read_data(path) for path in options.init or ()]
    chains = options.chains or (len(inits) if len(inits) > 1 else 4)
    if len(inits) not in (0, 1, chains):
        raise ValueError(
            f"expected one --init file, or one for each of {chains} chains, got {len(inits)}"
        )
    model = _load(options)
    _check_destinations(options)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lj.SamplingWarning)  # the summary says the same
        fit = lj.mcmc(
            model,
            draws=options.draws,
            warmup=options.warmup,
            chains=chains,
            thin=options.thin,
            rng=options.seed,
            init=inits if len(inits) > 1 else next(iter(inits), None),
            keep=options.monitor,
            threads=options.threads,
            progress=False if options.quiet else None,
        )
    if options.out:
        fit.save(options.out)
    if options.coda:
        lj.bugs.write_coda(fit, options.coda)
    summary = fit.summary(quantiles=_QUANTILES)
    if options.monitor or len(summary) <= _MOST_ROWS:
        print(summary)
    else:  # the first rows of each variable, with the diagnostics of all
        print(re.sub(r"(?m)^(\d+ of [\d,]+ rows);.*", r"\1; choose with --monitor.", repr(summary)))
    return _INTERRUPTED if fit.incomplete else 0


def _check_destinations(options: argparse.Namespace) -> None:
    """Before sampling, so that a long run is not lost to a slip in a path."""
    if options.coda:
        options.coda.mkdir(parents=True, exist_ok=True)
    if out := options.out:
        inputs = [
            options.model.rpartition(":")[0],
            options.model,
            *options.data,
            *(options.init or ()),
        ]
        if out.is_dir():
            raise ValueError(f"{out}: --out needs the name of a file, and this is a folder")
        if out.exists() and any(os.path.exists(path) and out.samefile(path) for path in inputs):
            raise ValueError(f"{out}: --out would overwrite one of the input files")
        out.parent.mkdir(parents=True, exist_ok=True)
    for path in (options.coda, out and (out if out.exists() else out.parent)):
        if path and not os.access(path, os.W_OK):
            raise ValueError(f"{path}: no permission to write there")
