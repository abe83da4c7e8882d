"""Designs the stiffest cantilever that a given share of material allows, and draws it.

This is topology optimisation by the SIMP method (Sigmund, 2001). The left edge of a plate is
clamped, and a load hangs from the middle of its right edge. One jitted step assembles the
stiffness matrix, solves for the displacements, and moves material along the gradient.
"""

import argparse
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jsparse

POISSON_RATIO = 0.3
VOID_STIFFNESS = 1e-9
PENALTY = 3  # Makes half-dense material poor value, so that the design ends up black and white.
MOST_CHANGE = 0.2
CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def element_stiffness() -> np.ndarray:
    """The 8 x 8 matrix of a bilinear unit square in plane stress, by Gauss quadrature."""
    nu, signs, total = POISSON_RATIO, 2 * CORNERS - 1, np.zeros((8, 8))
    elasticity = np.array([[1, nu, 0], [nu, 1, 0], [0, 0, (1 - nu) / 2]]) / (1 - nu**2)
    for point in itertools.product([-(3**-0.5), 3**-0.5], repeat=2):
        d_dx, d_dy = (signs * (1 + signs * point)[:, ::-1] / 2).T
        strain = np.zeros((3, 4, 2))
        strain[0, :, 0] = strain[2, :, 1] = d_dx
        strain[1, :, 1] = strain[2, :, 0] = d_dy
        total += strain.reshape(3, 8).T @ elasticity @ strain.reshape(3, 8) / 4
    return total


def cantilever(width: int, height: int) -> Callable[[jax.Array], jax.Array]:
    """The compliance, which is the work that the load does, as a function of the densities."""
    unknowns = np.arange((width + 1) * (height + 1) * 2).reshape(width + 1, height + 1, 2)
    of_elements = np.concatenate([unknowns[i:, j:][:width, :height] for i, j in CORNERS], -1)
    couplings = np.stack(np.broadcast_arrays(of_elements[..., None], of_elements[..., None, :]))
    free, load = unknowns[1:].ravel(), np.zeros(unknowns.size)
    load[unknowns[-1, height // 2, 1]] = -1

    def compliance(density: jax.Array) -> jax.Array:
        moduli = VOID_STIFFNESS + density**PENALTY
        terms = moduli[..., None, None] * element_stiffness()
        stiffness = jsparse.from_edges(couplings.reshape(2, -1), terms.ravel(), unknowns.size)
        return load[free] @ jsparse.linalg.solve(stiffness[free][:, free], load[free])

    return compliance


def smoothing(width: int, height: int, radius: int) -> Callable[[jax.Array], jax.Array]:
    """A weighted mean over each element's neighbours, which rules out checkerboards."""
    offsets = range(1 - radius, radius)
    tent = [float(radius - abs(offset)) for offset in offsets]
    weights = jsparse.kron(*(jsparse.diags(tent, offsets, (n, n)) for n in (width, height)))
    mean = weights / weights.sum(axis=1, keepdims=True)
    return lambda design: (mean @ design.ravel()).reshape(design.shape)


def redistributed(design: jax.Array, gain: jax.Array, fits: Callable[..., jax.Array]) -> jax.Array:
    """The optimality criteria update, with a bisection for the price of material."""
    low, high = jnp.maximum(design - MOST_CHANGE, 0), jnp.minimum(design + MOST_CHANGE, 1)

    def at(log_price: jax.Array) -> jax.Array:
        return jnp.clip(design * jnp.sqrt(jnp.maximum(gain, 0) / jnp.exp(log_price)), low, high)

    def halve(_: int, bounds: Any) -> Any:
        middle = bounds.mean()
        return jnp.where(fits(at(middle)), bounds.at[1].set(middle), bounds.at[0].set(middle))

    return at(jax.lax.fori_loop(0, 40, halve, jnp.array([-40.0, 40.0]))[1])


def draw(path: Path, density: np.ndarray, title: str) -> None:
    from matplotlib.figure import Figure

    width, height = density.shape
    figure = Figure(figsize=(9, 8.4 * height / width + 0.5), layout="constrained")
    axes, tip = figure.subplots(), (width, height // 2)
    axes.imshow(
        density.T, cmap="gray_r", vmin=0, vmax=1, origin="lower", extent=(0, width, 0, height)
    )
    axes.axvspan(-0.02 * width, 0, color="tab:blue")
    arrow = {"color": "tab:red", "width": 2}
    axes.annotate("", (width, 0.25 * height), tip, arrowprops=arrow)
    axes.set(title=title, xlim=(-0.02 * width, 1.02 * width))
    axes.set_axis_off()
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=120, help="in elements")
    parser.add_argument("--height", type=int, default=48, help="in elements")
    parser.add_argument("--material", type=float, default=0.4, help="the share of the plate")
    parser.add_argument("--radius", type=int, default=2, help="of the smoothing, in elements")
    parser.add_argument("--steps", type=int, default=80)
    parser.add_argument("--out", type=Path, default=Path("topology.png"))
    options = parser.parse_args()
    shape = options.width, options.height
    if not (1 <= options.radius <= min(shape) and 0 < options.material <= 1):
        parser.error("--radius must be from 1 to the shorter side, and --material in (0, 1]")

    jax.config.update("jax_enable_x64", True)  # Stiffness matrices are badly conditioned.
    compliance, smooth = cantilever(*shape), smoothing(*shape, options.radius)

    @jax.jit
    def step(design: jax.Array) -> tuple[jax.Array, jax.Array]:
        work, slope = jax.value_and_grad(lambda design: compliance(smooth(design)))(design)
        cost = jax.grad(lambda design: smooth(design).sum())(design)
        better = redistributed(
            design, -slope / cost, lambda x: smooth(x).mean() <= options.material
        )
        return better, work

    design = jnp.full(shape, options.material, float)
    for i in range(options.steps):
        design, work = step(design)
        if i % 10 == 0:
            print(f"step {i:3}  compliance {work:.2f}")
    density = smooth(design)
    summary = f"compliance {step(design)[1]:.2f} with {density.mean():.1%} of the material"
    draw(options.out, np.asarray(density), summary)
    print(f"{summary}; drawn in {options.out}")


if __name__ == "__main__":
    main()
