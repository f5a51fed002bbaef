"""Proves that a classifier keeps its label throughout a box of inputs, or finds an input that breaks it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from boxwood.analysis.adversarials import Adversarials as Adversarials
    from boxwood.analysis.compare import Comparison as Comparison
    from boxwood.analysis.compare import compare_backends as compare_backends
    from boxwood.analysis.minimal import minimal_adversarial as minimal_adversarial
    from boxwood.analysis.question import boxes_around as boxes_around
    from boxwood.analysis.ranges import ScoreRanges as ScoreRanges
    from boxwood.analysis.ranges import score_ranges as score_ranges
    from boxwood.analysis.verification import Verification as Verification
    from boxwood.analysis.verify import verify as verify
    from boxwood.analysis.verify import verify_boxes as verify_boxes
    from boxwood.backends.base import Answer as Answer
    from boxwood.backends.base import Backend as Backend
    from boxwood.backends.base import Deadline as Deadline
    from boxwood.backends.base import Status as Status
    from boxwood.backends.cbc import PulpBackend as PulpBackend
    from boxwood.errors import BackendError as BackendError
    from boxwood.errors import BoxwoodError as BoxwoodError
    from boxwood.errors import DisagreementError as DisagreementError
    from boxwood.errors import InputError as InputError
    from boxwood.errors import Interrupted as Interrupted
    from boxwood.errors import ModelError as ModelError
    from boxwood.explain.precision import precision_curves as precision_curves
    from boxwood.explain.trepan import TrepanClassifier as TrepanClassifier
    from boxwood.explain.trust import TrustScore as TrustScore
    from boxwood.importers import load_model as load_model
    from boxwood.model.model import Model as Model
    from boxwood.query.network_query import NetworkQuery as NetworkQuery
    from boxwood.query.query import TreeQuery as TreeQuery
    from boxwood.report.audit import Audit as Audit
    from boxwood.report.page import write_report as write_report

__version__ = "0.2.0"

# Imported on first use, so that `boxwood --help` does not wait for Numba and pandas.
_EXPORTS = {
    "analysis.adversarials": "Adversarials",
    "analysis.compare": "Comparison compare_backends",
    "analysis.minimal": "minimal_adversarial",
    "analysis.ranges": "ScoreRanges score_ranges",
    "analysis.question": "boxes_around",
    "analysis.verification": "Verification",
    "analysis.verify": "verify verify_boxes",
    "backends.base": "Answer Backend Deadline Status",
    "backends.cbc": "PulpBackend",
    "errors": "BackendError BoxwoodError DisagreementError InputError Interrupted ModelError",
    "explain.precision": "precision_curves",
    "explain.trepan": "TrepanClassifier",
    "explain.trust": "TrustScore",
    "importers": "load_model",
    "model.model": "Model",
    "query.network_query": "NetworkQuery",
    "query.query": "TreeQuery",
    "report.audit": "Audit",
    "report.page": "write_report",
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return sorted(_MODULE_OF)
    if name == "plot":
        return import_module("boxwood.plot")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'boxwood' has no attribute {name!r}")
    return getattr(import_module(f"boxwood.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_MODULE_OF)
