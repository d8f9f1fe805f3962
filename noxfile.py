"""`nox` checks the project. `nox -s benchmark` measures it."""

import nox

nox.options.sessions = ["lint", "tests"]
nox.options.reuse_venv = "yes"


@nox.session
def lint(session: nox.Session) -> None:
    session.install("ruff")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")


@nox.session
def tests(session: nox.Session) -> None:
    """mypy and pytest. Tests of the command line run the installed wheel."""
    session.install(".[test]")
    session.run("mypy")
    parallel = ["--numprocesses=logical", "--maxprocesses=4", "--dist=loadfile"]
    session.run("pytest", *parallel, *session.posargs, env={"OMP_NUM_THREADS": "1"})


@nox.session
def benchmark(session: nox.Session) -> None:
    """Flow, the loader and scale, each against its target."""
    session.install("--editable", ".[test]")
    session.run("python", "-m", "tests.benchmarks", *session.posargs)
