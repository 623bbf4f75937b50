"""Between flat vectors and values by address, and value trees, for 10 and for 1,000 latents."""

from functools import partial

import numpy as np

import logjoint as lj
from bench.timing import best_seconds, duration, print_table

SIZES, BATCH = (10, 1000), 1000


@lj.model
def one_array(count):
    top = lj.sample("top", lj.HalfNormal(1))
    lj.sample("x", lj.Uniform(0, top), shape=count - 1)


@lj.model
def indexed(count):
    for n in range(count):
        lj.sample(("x", n), lj.Gamma(2, 1))


@lj.model
def named(count):
    for n in range(count):
        lj.sample(f"x{n}", lj.Gamma(2, 1) if n % 2 else lj.Normal(0, 1))


def conversions(model):
    density = lj.LogDensityFunction(model)
    points = np.random.default_rng(0).normal(size=(BATCH, density.dimension))
    one, many = density.constrain(points[0]), density.constrain(points)
    context = lj.InitContext(0, lj.InitFromParams(one), lj.LinkAll())
    linked = partial(lj.evaluate, model, context, lj.VarInfo(lj.VectorValueAccumulator()))
    vectors = linked()[1].vector_values
    return {
        "constrain": partial(density.constrain, points[0]),
        "unconstrain": partial(density.unconstrain, one),
        f"constrain {BATCH:,} points": partial(density.constrain, points),
        f"unconstrain {BATCH:,} points": partial(density.unconstrain, many),
        "vector values, by evaluate": linked,
        "internal_values_as_vector": partial(lj.internal_values_as_vector, vectors),
        "log_joint": partial(lj.log_joint, model, one),
    }


def tree_operations(model):
    tree = model.simulate(0).choices
    plain, last = {str(key): value for key, value in tree.items()}, str([*tree][-1])
    return {
        "build from a dict": partial(lj.ValueTree, plain),
        "read one key": partial(tree.__getitem__, last),
        "set one key": partial(tree.__setitem__, last, plain[last]),
        "miss one key": partial(tree.get, "absent"),
        "list the keys": partial(list, tree),
        "merge with itself": partial(tree.merge, tree),
    }


def main():
    models = {
        f"{make.__name__}, {size:,}": make(size)
        for make in (one_array, indexed, named)
        for size in SIZES
    }
    for title, tasks_for in (("Conversions", conversions), ("Value trees", tree_operations)):
        columns = [tasks_for(model) for model in models.values()]
        rows = [
            [name, *(duration(best_seconds(column[name], 0.02)) for column in columns)]
            for name in columns[0]
        ]
        print_table(title, ["", *models], rows)


if __name__ == "__main__":
    main()
