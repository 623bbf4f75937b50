import subprocess
import sys

import numpy as np
import pytest

import logjoint as lj
from logjoint.cli import main

FILES = {
    "m.bug": """model {
      mu ~ dnorm(0, 1)
      for (i in 1:N) { y[i] ~ dnorm(mu, 1); for (j in 1:2) { shifted[i, j] <- mu + 10 * i + j } }
    }""",
    "n.txt": "list(N = 4)",
    "y.csv": "y,note\n1.2,a\n0.8,b\nNA,c\n1.5,d\n",
    "low.txt": "list(mu = -1)",
    "high.R": "mu <- 1\ny <- c(NA, NA, 2, NA)",
    "bad.bug": "model {\n  mu ~ dnorm(0, 1\n}",
    "models.py": """import logjoint as lj

@lj.model
def mean(y):
    lj.sample("y", lj.Normal(lj.sample("mu", lj.Normal(0, 1)), 1), obs=y)

@lj.model
def broken():
    return 1 / 0

bound = mean([1.2, 0.8, 1.5])
""",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_run_prints_a_summary_and_writes_the_same_draws_twice(folder, capsys):
    (folder / "coda").mkdir()
    (folder / "coda" / "CODAchain3.txt").write_text("from an earlier run")
    command = (
        "run m.bug n.txt y.csv --init low.txt high.R --monitor mu shifted deviance --draws 400"
    )
    assert main(f"{command} --warmup 300 --thin 2 --seed 1 --coda coda --out fit.npz".split()) == 0
    assert "shifted[4, 2]" in capsys.readouterr().out
    fit = lj.load("fit.npz")
    assert fit["mu"].shape == (2, 400)
    assert fit["mu"].mean() == pytest.approx(0.875, abs=0.08)
    assert sorted(path.name for path in (folder / "coda").iterdir()) == [
        "CODAchain1.txt",
        "CODAchain2.txt",
        "CODAindex.txt",
    ]
    index = {
        name: slice(int(first) - 1, int(last))
        for name, first, last in map(
            str.split, (folder / "coda/CODAindex.txt").read_text().splitlines()
        )
    }
    assert len(index) == 10
    rows = np.loadtxt("coda/CODAchain2.txt")[index["shifted[3,2]"]]
    assert rows[:, 0].tolist() == list(fit.iterations)
    assert rows[:, 1].tolist() == fit["shifted"][1, :, 2, 1].tolist()


@pytest.mark.parametrize("model", ["models.py:mean y.csv n.txt", "models.py:bound"])
def test_python_models(model):
    assert main(f"run {model} --draws 300 --warmup 200 --seed 1 --out fit.npz".split()) == 0
    assert lj.load("fit.npz")["mu"].mean() == pytest.approx(0.875, abs=0.08)


def test_a_long_summary_is_cut_unless_its_nodes_are_named(folder, capsys):
    (folder / "long.bug").write_text("for (i in 1:300) { a[i] ~ dnorm(0, 1) }; z ~ dnorm(0, 1)")
    command = ["run", "long.bug", "--draws", "20", "--warmup", "20", "--seed", "1"]
    assert main(command) == 0
    shown = capsys.readouterr().out
    assert "of 301 rows; choose with --monitor" in shown
    assert "\nz " in shown
    assert main([*command, "--monitor", "a"]) == 0
    assert "a[300]" in capsys.readouterr().out


def test_check_describes_the_model(capsys):
    assert main(["check", "m.bug", "n.txt", "y.csv"]) == 0
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()] == [
        "Model m, of dimension 1",
        "Parameters: mu",
        "Generated quantities: y[4] (1 of 4)",
        "Deterministic: shifted[4, 2]",
        "Observed: y[4] (3 of 4)",
        "Constants: N",
        "Unused data: note[4]",
    ]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("check bad.bug", "bad.bug, line 3, column 1: syntax error"),
        ("check m.bug y.csv", "m.bug, line 3, column 19: N is neither defined"),
        ("check m.bug absent.txt", "absent.txt: No such file"),
        ("check models.py:absent", "mean, broken, bound"),
        ("check models.py:mean", "missing a required argument: 'y'"),
        ("check models.py:broken", "models.py:9: ZeroDivisionError"),
        ("run m.bug n.txt y.csv --monitor nu", "nu"),
        ("run m.bug n.txt y.csv --init low.txt high.R --chains 3", "one for each of 3 chains"),
        ("run m.bug n.txt y.csv --out y.csv", "overwrite one of the input files"),
        ("run m.bug n.txt y.csv --coda n.txt", "n.txt"),
    ],
)
def test_failures_are_one_line_with_a_code(command, message, capsys):
    assert main(command.split()) == 1
    error = capsys.readouterr().err
    assert message in error
    assert len(error.splitlines()) == 1


@pytest.mark.parametrize(
    ("command", "code"),
    [("--help", 0), ("run --help", 0), ("check -h", 0), ("run m --draws 0", 2), ("", 2)],
)
def test_help_and_wrong_options(command, code, capsys):
    with pytest.raises(SystemExit) as stopped:
        main(command.split())
    assert stopped.value.code == code
    assert "usage: logjoint" in "".join(capsys.readouterr())


def test_importing_logjoint_leaves_the_parser_unloaded():
    code = "import sys, logjoint; print([m for m in sys.modules if 'lark' in m or '.bugs.' in m])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_a_column_in_another_case_is_not_left_to_a_default(folder, capsys):
    (folder / "optional.py").write_text("import logjoint as lj\nm = lj.model(lambda Y=None: Y)\n")
    assert main(["check", "optional.py", "y.csv"]) == 1
    assert "takes 'Y', but the data has 'y'" in capsys.readouterr().err


def test_coda_files_spell_every_double_as_r_reads_it(tmp_path):
    values = [0.1, -3.0, 5e-324, -1.7976931348623157e308, 1 / 3, np.inf, -np.inf, np.nan]
    lj.bugs.write_coda(lj.VNChain({"x": np.array([values])}), tmp_path)
    words = (tmp_path / "CODAchain1.txt").read_text().split()[1::2]
    assert [*map(float, words[:5]), *words[5:]] == [*values[:5], "Inf", "-Inf", "NA"]
