"""Models, the language that their code is written in, and the one evaluator that runs them."""

from logjoint.modeling.accumulators import (
    Accumulator,
    LogJacobianAccumulator,
    LogLikelihoodAccumulator,
    LogPriorAccumulator,
    PointwiseAccumulator,
    RawValueAccumulator,
    VarInfo,
    VectorValueAccumulator,
)
from logjoint.modeling.black_boxes import external
from logjoint.modeling.contexts import (
    InitContext,
    InitFromParams,
    InitFromPrior,
    InitFromUniform,
    LinkAll,
    LinkSome,
    UnlinkAll,
)
from logjoint.modeling.evaluation import evaluate, log_joint, log_likelihood, log_prior
from logjoint.modeling.language import deterministic, factor, sample, scan, submodel, vmap
from logjoint.modeling.models import Model, model
from logjoint.modeling.site import Origin, Role, Site

__all__ = [
    "Accumulator",
    "InitContext",
    "InitFromParams",
    "InitFromPrior",
    "InitFromUniform",
    "LinkAll",
    "LinkSome",
    "LogJacobianAccumulator",
    "LogLikelihoodAccumulator",
    "LogPriorAccumulator",
    "Model",
    "Origin",
    "PointwiseAccumulator",
    "RawValueAccumulator",
    "Role",
    "Site",
    "UnlinkAll",
    "VarInfo",
    "VectorValueAccumulator",
    "deterministic",
    "evaluate",
    "external",
    "factor",
    "log_joint",
    "log_likelihood",
    "log_prior",
    "model",
    "sample",
    "scan",
    "submodel",
    "vmap",
]
