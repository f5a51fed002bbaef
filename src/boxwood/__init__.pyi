from . import plot as plot
from .backends.base import (
    Answer as Answer,
    Backend as Backend,
    BatchAnswer as BatchAnswer,
    Deadline as Deadline,
    Status as Status,
)
from .backends.box import BoxBackend as BoxBackend
from .backends.cbc import PulpBackend as PulpBackend
from .backends.milp import MilpBackend as MilpBackend
from .backends.portfolio import Portfolio as Portfolio
from .encode.milp import Milp as Milp
from .errors import (
    BackendError as BackendError,
    BoxwoodError as BoxwoodError,
    DisagreementError as DisagreementError,
    InputError as InputError,
    Interrupted as Interrupted,
    ModelError as ModelError,
)
from .explain.precision import precision_curves as precision_curves
from .explain.trepan import TrepanClassifier as TrepanClassifier
from .explain.trust import TrustScore as TrustScore
from .importers import load_model as load_model
from .model.model import Model as Model
from .query.networks.query import NetworkQuery as NetworkQuery
from .query.trees.pruning import TreeBatch as TreeBatch
from .query.trees.query import END as END, FORBIDDEN as FORBIDDEN, SPLIT as SPLIT, TreeQuery as TreeQuery
from .report.audit import Audit as Audit, audit as audit, write_report as write_report
from .tasks.boxes import boxes_around as boxes_around
from .tasks.check import CertificateCheck as CertificateCheck, check_certificate as check_certificate
from .tasks.compare import Comparison as Comparison, compare_backends as compare_backends
from .tasks.contract import check_backend as check_backend
from .tasks.minimal import Adversarials as Adversarials, minimal_adversarial as minimal_adversarial
from .tasks.properties.agreement import Agreement as Agreement, verify_agreement as verify_agreement
from .tasks.properties.difference import Difference as Difference, largest_difference as largest_difference
from .tasks.properties.effect import Effect as Effect, largest_effect as largest_effect
from .tasks.properties.falls import Falls as Falls
from .tasks.properties.invariance import verify_invariance as verify_invariance
from .tasks.properties.monotonicity import (
    Monotonicity as Monotonicity,
    verify_monotonicity as verify_monotonicity,
)
from .tasks.properties.result import PropertyResult as PropertyResult
from .tasks.properties.rule import RuleResult as RuleResult, verify_rule as verify_rule
from .tasks.properties.where import Where as Where
from .tasks.ranges import ScoreRanges as ScoreRanges, score_ranges as score_ranges
from .tasks.reasons.call import (
    SufficientReasons as SufficientReasons,
    sufficient_reasons as sufficient_reasons,
)
from .tasks.sampling import Sample as Sample
from .tasks.verify import Verification as Verification, verify as verify, verify_boxes as verify_boxes
from .tasks.vnnlib import VnnlibResult as VnnlibResult, verify_vnnlib as verify_vnnlib
from .train.estimators import (
    RobustForestClassifier as RobustForestClassifier,
    RobustTreeClassifier as RobustTreeClassifier,
)

__version__: str
