"""The same draws however a run is carried out, and none lost when it is cut short."""

import _thread
import io
import os
import resource
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

import logjoint as lj
from logjoint.inference import crews
from logjoint.output.archive import read_archive, write_archive
from sampling_cases import Walk, assert_same, everything, normal_mean, quiet

SHORT = {"draws": 60, "warmup": 150}
SAMPLERS = [None, lj.RandomWalkMH(), lj.IndependentMH(), lj.Slice()]
ENVIRONMENT = os.environ | {
    "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
}


class Halt(Exception):
    pass


def halt_at(when, error=Halt):
    def callback(chain, iteration, draw):
        if iteration >= when:
            raise error

    return callback


@pytest.mark.parametrize("sampler", SAMPLERS, ids=repr)
def test_threads_and_segment_lengths_change_no_bit(sampler, monkeypatch):
    whole = quiet(everything(), sampler, threads=1, **SHORT)
    monkeypatch.setattr(crews, "_SEGMENT_SECONDS", 0.0)
    assert_same(whole, quiet(everything(), sampler, threads=3, **SHORT))


@pytest.mark.parametrize("sampler", SAMPLERS, ids=repr)
def test_saving_at_every_iteration_changes_no_bit(sampler, monkeypatch):
    monkeypatch.setattr("logjoint.inference.remote._SEGMENT_SECONDS", 0.0)
    with ThreadPoolExecutor(1) as executor:
        hopping = quiet(everything(), sampler, executor=executor, chains=1, **SHORT)
    assert_same(quiet(everything(), sampler, chains=1, **SHORT), hopping)


def test_thinning_keeps_every_third_iteration():
    every, thinned = (quiet(normal_mean(), draws=30 // k, warmup=20, thin=k) for k in (1, 3))
    np.testing.assert_array_equal(every["mu"][:, ::3], thinned["mu"])
    assert list(thinned.iterations) == list(range(21, 51, 3))


def test_keep_changes_only_what_is_stored():
    kept = quiet(everything(), keep=["scale"], **SHORT)
    assert list(map(str, kept)) == ["scale"]
    np.testing.assert_array_equal(kept["scale"], quiet(everything(), **SHORT)["scale"])


def test_the_callback_gets_each_kept_draw_on_the_callers_thread():
    seen = {}

    def callback(chain, iteration, draw):
        assert threading.current_thread() is threading.main_thread()
        seen[chain, iteration] = draw

    fit = quiet(everything(), thin=2, threads=2, callback=callback, **SHORT)
    assert sorted(seen) == [(chain, i) for chain in range(4) for i in fit.iterations]
    draw = seen[2, fit.iterations[40]]
    assert set(map(str, draw.params)) == {"scale", "effect", "count"}
    assert draw.params["effect"] == pytest.approx(fit["effect"][2, 40])
    assert draw.stats == pytest.approx({name: a[2, 40] for name, a in fit.stats.items()})


def test_a_sampler_that_cannot_unpack_gives_its_raw_transitions():
    class Counter:
        def step(self, rng, density, state):
            return f"step {state or 0}", (state or 0) + 1

    raw = quiet(normal_mean(), Counter(), warmup=2, draws=2, thin=3, chains=1, chain_type=list)
    assert raw == [["step 2", "step 5"]]
    with pytest.raises(TypeError, match="transition_params_and_stats"):
        quiet(normal_mean(), Counter())


@pytest.mark.parametrize("threads", [1, 2])
def test_a_failing_callback_loses_nothing(threads):
    with pytest.raises(Halt) as caught:
        quiet(normal_mean(), threads=threads, callback=halt_at(1200))
    partial, whole = caught.value.fit, quiet(normal_mean())
    assert partial.incomplete and max(each.draws for each in partial.each_chain) >= 200
    for chain, each in enumerate(partial.each_chain):
        np.testing.assert_array_equal(each["mu"][0], whole["mu"][chain, : each.draws])


@pytest.mark.parametrize("threads", [1, 2])
def test_a_failing_chain_loses_nothing(threads):
    calls = iter(range(1500))

    def fragile(x):
        if next(calls, None) is None:
            raise Halt
        return -0.5 * x**2

    @lj.model
    def boxed():
        lj.factor("box", lj.external(fragile, lj.sample("x", lj.Normal(0, 1))))

    with pytest.raises(Halt) as caught:
        quiet(boxed(), lj.RandomWalkMH(), warmup=10, threads=threads)
    assert sum(each.draws for each in caught.value.fit.each_chain) > 1350


@pytest.mark.parametrize("threads", [1, 2])
def test_an_interrupt_returns_the_draws_so_far(threads):
    class Interrupting(io.StringIO):
        """Standard error, which the first progress bar is written to."""

        def write(self, text):
            if not started:
                started.append(threading.Timer(0.5, _thread.interrupt_main))
                started[0].start()

    started = []
    with (
        pytest.MonkeyPatch.context() as patch,
        pytest.warns(lj.SamplingWarning, match="stopped|incomplete"),
    ):
        patch.setenv("FORCE_COLOR", "1")
        patch.setattr(sys, "stderr", Interrupting())
        fit = lj.mcmc(normal_mean(), draws=10**6, thin=10**4, threads=threads, progress=True)
    assert fit.incomplete and 0 < fit.draws < 10**6
    assert not [thread for thread in threading.enumerate() if thread.name == "logjoint chain"]


@pytest.mark.parametrize("threads", [None, 4])
def test_the_environment_caps_the_threads_of_a_run(threads, monkeypatch):
    monkeypatch.setenv("LOGJOINT_THREADS", "1")
    before, counts = threading.active_count(), set()
    quiet(normal_mean(), threads=threads, callback=lambda *_: counts.add(threading.active_count()))
    assert max(counts) <= before


def test_progress_is_quiet_unless_a_terminal_or_asked_for(capsys):
    quiet(normal_mean(), progress=None)
    assert capsys.readouterr() == ("", "")
    quiet(normal_mean(), progress=True)
    shown = capsys.readouterr().err
    assert "chain 3" in shown and "2000/2000" in shown and "0 divergent" in shown


@pytest.mark.parametrize(("model", "sampler"), [(everything(), None), (normal_mean(), Walk())])
def test_an_interrupted_run_resumes(model, sampler, tmp_path):
    path, seen = tmp_path / "run", []
    partial = quiet(
        model, sampler, checkpoint=path, callback=halt_at(160, KeyboardInterrupt), **SHORT
    )
    resumed = quiet(
        model, sampler, checkpoint=path, rng=None, callback=lambda *a: seen.append(a), **SHORT
    )
    assert partial.incomplete and not resumed.incomplete and 0 < len(seen) < 240
    assert_same(resumed, quiet(model, sampler, **SHORT))
    assert_same(resumed, quiet(model, sampler, checkpoint=path, callback=halt_at(0), **SHORT))


def test_a_killed_run_resumes(tmp_path):
    path = tmp_path / "run"
    script = f"""
import os, signal
from logjoint.inference import checkpoint
from sampling_cases import everything, quiet
checkpoint._LEAST_SECONDS_BETWEEN, checkpoint._SHARE_OF_TIME = 0, float("inf")
def callback(chain, iteration, draw):
    if iteration == 205:
        os.kill(os.getpid(), signal.SIGKILL)
quiet(everything(), checkpoint={str(path)!r}, callback=callback, threads=1, **{SHORT})
"""
    assert (
        subprocess.run([sys.executable, "-c", script], env=ENVIRONMENT, check=False).returncode
        == -9
    )
    seen = []
    resumed = quiet(everything(), checkpoint=path, callback=lambda *a: seen.append(a), **SHORT)
    assert 0 < len(seen) < 240
    assert_same(resumed, quiet(everything(), **SHORT))


def test_a_full_disk_leaves_the_last_checkpoint_and_the_draws(tmp_path, monkeypatch):
    monkeypatch.setattr("logjoint.inference.checkpoint._LEAST_SECONDS_BETWEEN", 0)
    monkeypatch.setattr("logjoint.inference.checkpoint._SHARE_OF_TIME", np.inf)
    path, limits = tmp_path / "run", resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (250_000, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            quiet(normal_mean(), checkpoint=path, threads=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.fit.incomplete and list(tmp_path.iterdir()) == [path]
    seen = []
    resumed = quiet(normal_mean(), checkpoint=path, callback=lambda *a: seen.append(a))
    assert 0 < len(seen) < 4000
    assert_same(resumed, quiet(normal_mean()))


def test_a_kill_in_the_middle_of_a_checkpoint_leaves_the_last_one(tmp_path):
    path = tmp_path / "run"
    script = f"""
import resource, signal
from logjoint.inference import checkpoint
from sampling_cases import normal_mean, quiet
checkpoint._LEAST_SECONDS_BETWEEN, checkpoint._SHARE_OF_TIME = 0, float("inf")
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # the write that passes the limit is fatal
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (250_000, 250_000))
quiet(normal_mean(), checkpoint={str(path)!r}, threads=1)
"""
    done = subprocess.run([sys.executable, "-B", "-c", script], env=ENVIRONMENT, check=False)
    assert done.returncode == -signal.SIGXFSZ
    seen = []
    resumed = quiet(normal_mean(), checkpoint=path, callback=lambda *a: seen.append(a))
    assert 0 < len(seen) < 4000
    assert_same(resumed, quiet(normal_mean()))


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"model": normal_mean((1.2, 0.8, 1.5000001))}, "model or data"),
        ({"model": everything()}, "model or data"),
        ({"sampler": lj.NUTS(0.9)}, "sampler"),
        ({"draws": 61}, "number of draws"),
        ({"chains": 2}, "number of chains"),
        ({"init": {"mu": 0.0}}, "init"),
        ({"rng": 2}, "rng"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_left_whole(changes, named, tmp_path):
    options = {"model": normal_mean(), "checkpoint": tmp_path / "run"} | SHORT
    quiet(**options)
    before = options["checkpoint"].read_bytes()
    with pytest.raises(ValueError, match=f"another {named}"):
        quiet(**options | changes)
    assert options["checkpoint"].read_bytes() == before


@lj.model
def spelt(likelihood):
    lj.factor("y", likelihood(lj.sample("mu", lj.Normal(0, 1))))


def test_a_checkpoint_outlives_a_release_that_spells_its_model_anew(tmp_path, monkeypatch):
    options, seen = {"checkpoint": tmp_path / "run"} | SHORT, []
    halt = halt_at(160, KeyboardInterrupt)
    quiet(spelt(lambda mu: -0.5 * (mu - 1) ** 2), callback=halt, **options)
    monkeypatch.setattr("logjoint.inference.checkpoint._release", lambda: "the next")
    with pytest.raises(ValueError, match="another model"):
        quiet(spelt(lambda mu: -0.5 * (mu - 1.000001) ** 2), **options)
    same = spelt(lambda mu: mu - 0.5 * mu * mu - 0.5)
    resumed = quiet(same, callback=lambda *a: seen.append(a), **options)
    assert not resumed.incomplete and 0 < len(seen) < 240


def test_a_release_is_not_known_by_its_version_number(tmp_path):
    options = {"checkpoint": tmp_path / "run"} | SHORT
    first = quiet(spelt(lambda mu: -0.5 * (mu - 1) ** 2), **options)
    header, arrays = read_archive(tmp_path / "run")
    write_archive(tmp_path / "run", header | {"release": metadata.version("logjoint")}, arrays)
    again = quiet(spelt(lambda mu: mu - 0.5 * mu * mu - 0.5), **options)
    np.testing.assert_array_equal(again["mu"], first["mu"])


def test_another_releases_checkpoint_without_draws_starts_again(tmp_path, monkeypatch):
    options, model = {"checkpoint": tmp_path / "run"} | SHORT, spelt(lambda mu: mu)
    with pytest.raises(lj.ModelError, match="no chain can start"):
        quiet(spelt(lambda mu: np.log(-np.exp(mu))), **options)
    monkeypatch.setattr("logjoint.inference.checkpoint._release", lambda: "the next")
    assert_same(quiet(model, **options), quiet(model, **SHORT))


def test_a_wall_that_has_moved_away_from_the_draws_makes_another_model(tmp_path):
    quiet(spelt(lambda mu: np.where(mu < 0, 0, -np.inf)), checkpoint=tmp_path / "run", **SHORT)
    with pytest.raises(ValueError, match="another model"):
        quiet(spelt(lambda mu: np.where(mu < 3, 0, -np.inf)), checkpoint=tmp_path / "run", **SHORT)


def test_other_files_are_not_taken_for_checkpoints(tmp_path):
    (tmp_path / "notes").write_text("precious")
    quiet(normal_mean(), **SHORT).save(tmp_path / "fit")
    for name in ("notes", "fit"):
        with pytest.raises(ValueError, match=name):
            quiet(normal_mean(), checkpoint=tmp_path / name)
    assert (tmp_path / "notes").read_text() == "precious"


def test_an_error_on_a_worker_arrives_with_its_cause():
    @lj.model
    def impossible():
        lj.sample("y", lj.Uniform(0, lj.sample("limit", lj.Uniform(0, 1))), obs=2.0)

    with ThreadPoolExecutor(2) as executor, pytest.raises(lj.ModelError, match="'y'"):
        quiet(impossible(), executor=executor)


CLUSTER = """
import logging, os, signal
import numpy as np
from distributed import Client, LocalCluster
import logjoint as lj
from logjoint.output.archive import read_archive, write_archive
from sampling_cases import assert_same, quiet

@lj.model
def defined_in_main(y):
    scale = lj.sample("scale", lj.HalfNormal(1))
    lj.sample("y", lj.Normal(lj.sample("theta", lj.Normal(0, scale), shape=len(y)), 1), obs=y)

def kill_a_worker(chain, iteration, draw):
    if not killed:
        killed.append(next(iter(client.run(os.getpid).values())))
        os.kill(killed[0], signal.SIGKILL)

if __name__ == "__main__":
    killed, model = [], defined_in_main(np.arange(5.0))
    options = {"draws": 50, "thin": 100, "chains": 12}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, silence_logs=logging.CRITICAL,
    ) as cluster, Client(cluster) as client:
        fit = quiet(model, executor=client.get_executor(), callback=kill_a_worker, **options)
    assert killed
    assert_same(fit, quiet(model, **options))
"""


def test_a_dask_cluster_that_loses_a_worker_gives_the_local_draws(tmp_path):
    pytest.importorskip("distributed")
    (tmp_path / "analysis.py").write_text(CLUSTER)
    command = [sys.executable, "analysis.py"]
    done = subprocess.run(
        command,
        cwd=tmp_path,
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stderr
