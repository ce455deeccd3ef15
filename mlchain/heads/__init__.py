"""Modules that turn features into a distribution over the targets."""

from mlchain.heads.base import Head
from mlchain.heads.bernoulli_mixture import ConditionalBernoulliMixture
from mlchain.heads.binary_relevance import BinaryRelevance
from mlchain.heads.boosting import BoostedTrees
from mlchain.heads.chain_ensemble import ChainEnsemble
from mlchain.heads.classifier_chain import ClassifierChain
from mlchain.heads.efp import EFP
from mlchain.heads.ensemble import Ensemble
from mlchain.heads.forest import Forest
from mlchain.heads.gaussian_process import GaussianProcess
from mlchain.heads.greedy_chain import GreedyChain
from mlchain.heads.hidden_labels import HiddenLabels
from mlchain.heads.label_embedding import LabelEmbedding
from mlchain.heads.label_powerset import LabelPowerset
from mlchain.heads.label_tree import ClassTree, LabelTree
from mlchain.heads.multiclass import IndependentClasses, MulticlassChain
from mlchain.heads.neighbours import MLkNN
from mlchain.heads.normal import IndependentRegression, JointGaussian
from mlchain.heads.pairwise import PairwiseCRF, PairwiseScorer
from mlchain.heads.quantised import QuantisedRegression
from mlchain.heads.regression_forest import RegressionForest
from mlchain.heads.regressor_chain import RegressorChain
from mlchain.heads.shrinkage import JamesStein, StackedRegression
from mlchain.heads.stacking import Stacking

__all__ = [
    "EFP",
    "BinaryRelevance",
    "BoostedTrees",
    "ChainEnsemble",
    "ClassTree",
    "ClassifierChain",
    "ConditionalBernoulliMixture",
    "Ensemble",
    "Forest",
    "GaussianProcess",
    "GreedyChain",
    "Head",
    "HiddenLabels",
    "IndependentClasses",
    "IndependentRegression",
    "JamesStein",
    "JointGaussian",
    "LabelEmbedding",
    "LabelPowerset",
    "LabelTree",
    "MLkNN",
    "MulticlassChain",
    "PairwiseCRF",
    "PairwiseScorer",
    "QuantisedRegression",
    "RegressionForest",
    "RegressorChain",
    "StackedRegression",
    "Stacking",
]
