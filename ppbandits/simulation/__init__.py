"""Simulated experiments: many runs of a problem, under one or more policies."""

from ppbandits.simulation.api import replay, simulate
from ppbandits.simulation.results import summary

__all__ = ["replay", "simulate", "summary"]
