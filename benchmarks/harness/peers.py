"""The programs that speed.py races against, and their installation."""

import importlib
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import optimize


@dataclass(frozen=True)
class Result:
    """A peer's time, and its regression coefficients in the order of the formula."""

    seconds: float
    coef: np.ndarray


def python_peer(name, distribution=None):
    """Import a peer, first installing it beside modelspec if it is not there."""
    package = name.partition(".")[0]
    if importlib.util.find_spec(package) is None:
        print(f"Installing {package} into {sys.prefix}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", distribution or package], check=True)
        importlib.invalidate_caches()
    return importlib.import_module(name)


def _install_gmm():
    probe = ["Rscript", "-e", "library(gmm)"]
    if shutil.which("Rscript") and subprocess.run(probe, capture_output=True, check=False).returncode == 0:
        return
    if not shutil.which("apt-get") or os.geteuid() != 0:
        sys.exit("The gel rows need R and its gmm package (Debian: r-cran-gmm). Install them, or skip with --only.")
    print("Installing r-cran-gmm", file=sys.stderr)
    subprocess.run(["apt-get", "update", "-qq"], check=True)
    subprocess.run(["apt-get", "install", "-y", "-qq", "--no-install-recommends", "r-cran-gmm"], check=True)


def gel(data, variant):
    """Fit exponential tilting with R's gmm::gel, "plain" or given a "gradient". R's start-up is not counted."""
    _install_gmm()
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "data.csv", index=False)
        command = ["Rscript", Path(__file__).with_name("gel.R"), path, variant]
        seconds, *coef = map(float, subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split())
    return Result(seconds, np.array(coef))


def jax_shadow(data, method):
    """Maximize the literal objective under jax.jit with BFGS, for a binary `y ~ u1 + u2 + z` and a two-link chain.

    Compiling, the nuisance fits and the starting values are not counted, and it computes no standard errors.
    """
    jax, formulas = python_peer("jax"), python_peer("statsmodels.formula.api")
    jax.config.update("jax_enable_x64", True)
    jnp, softplus = jax.numpy, jax.nn.softplus
    first, second = formulas.ols("u1 ~ u2 + z", data).fit(), formulas.logit("u2 ~ z", data).fit(disp=False)
    start = formulas.logit("y ~ u1 + u2 + z", data).fit(disp=False).params.to_numpy()
    a, b, variance = first.params.to_numpy(), second.params.to_numpy(), first.ssr / first.nobs

    def log_density(beta, y, u1, u2, z):
        eta, odds = beta[0] + beta[1] * u1 + beta[2] * u2 + beta[3] * z, b[0] + b[1] * z
        nuisance = u2 * odds - softplus(odds) - (u1 - a[0] - a[1] * u2 - a[2] * z) ** 2 / (2 * variance)
        return y * eta - softplus(eta) + nuisance

    def pseudo(beta, rows, every_z):
        swapped = log_density(beta, *rows[:3, :, None], every_z)
        return jnp.mean(jax.nn.logsumexp(swapped, axis=1) - log_density(beta, *rows))

    def conditional(beta, rows, _):
        swapped, own = log_density(beta, *rows[:3, :, None], rows[3]), log_density(beta, *rows)
        return jnp.mean(softplus(swapped + swapped.T - own[:, None] - own))

    arrays = jnp.asarray(data.dropna()[["y", "u1", "u2", "z"]].to_numpy().T), jnp.asarray(data["z"].to_numpy())
    objective = jax.jit(jax.value_and_grad({"pseudo": pseudo, "conditional": conditional}[method]))
    jax.block_until_ready(objective(start, *arrays))
    started = time.perf_counter()
    best = optimize.minimize(objective, start, args=arrays, jac=True, method="BFGS", options={"gtol": 1e-6})
    return Result(time.perf_counter() - started, best.x)
