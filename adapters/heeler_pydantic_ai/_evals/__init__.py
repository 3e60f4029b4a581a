"""Heeler's scorers in pydantic-evals."""

from heeler_pydantic_ai._evals.evaluator import HeelerEvaluator
from heeler_pydantic_ai._evals.traces import capturing

__all__ = ["HeelerEvaluator", "capturing"]
